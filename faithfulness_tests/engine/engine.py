"""The engine, which runs one model on one device."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from faithfulness_tests.data.datasets import LARGEST_BATCH
from faithfulness_tests.data.devices import Room, room_on
from faithfulness_tests.data.inputs import Forward, count_of, each_tensor, of_samples, tensors_in
from faithfulness_tests.engine.answered import Answered
from faithfulness_tests.engine.answerers import Answerer
from faithfulness_tests.engine.batches import Pass, Rows, by_shared_prefix, full_batches, padded_batches
from faithfulness_tests.engine.cache import Cache, readings, removal_ids, rounded_id
from faithfulness_tests.engine.scrambling import Scrambler
from faithfulness_tests.engine.shortcuts import BFLOAT16, PADDED, SHARED_PREFIX, keeping_casts, laid_out, precision_of
from faithfulness_tests.explainers.explainer import Explainer
from faithfulness_tests.features.features import ZERO, Cut
from faithfulness_tests.features.removals import Effects, Removals, without
from faithfulness_tests.problems import BadInput, NotApplicable, listing, require_known
from faithfulness_tests.sites import locating, taps
from faithfulness_tests.sites.candidates import Candidate, candidates
from faithfulness_tests.sites.lending import plainly
from faithfulness_tests.sites.masks import Mask
from faithfulness_tests.sites.names import Site
from faithfulness_tests.sites.places import Places, with_tokens_hidden
from faithfulness_tests.sites.taps import Masks
from faithfulness_tests.store.seeds import same_draws
from faithfulness_tests.tasks.splits import Split

Prediction = tuple[Tensor, dict[str, Mask]]
BY_THE_TASK = "the task's own `remove`"  # in place of a way to remove
SERVED_AT_ONCE = Room(rows=128, tokens=sys.maxsize)  # calls, after which a probe follows
KEPT_FOR_BACKWARD = 8  # a batch with gradients has so many times fewer tokens
NAN_TARGET = (
    "The target is NaN once parts of an input are removed, though it isn't for the intact input. Choose what to "
    "explain from the intact outputs alone."
)


@dataclass
class Memory:
    """It keeps what is dear to find out about a network. All of a process's engines for that network share it."""

    layouts: dict[Any, Any] = field(default_factory=dict)  # what tracing has found
    scrambler: Scrambler | None = None
    answerer: Answerer | None = None


class Engine:
    """It runs one model on one device: as it is, with features removed, with masks imposed, or for an explainer."""

    def __init__(
        self,
        model: nn.Module,
        split: Split,
        sites: Mapping[str, str] = {},
        forward: Forward | None = None,
        max_batch: int = sys.maxsize,
        memory: Memory | None = None,
    ) -> None:
        self.model = model
        self.split = split
        self.task = split.task
        self.sites = [Site.find(model, kind, name) for kind, name in sorted(sites.items())]
        self.call = forward or split.samples.forward
        self.max_batch = max_batch  # the most that the model can take
        self.memory = memory or Memory()
        self.layouts = self.memory.layouts
        self.cache: Cache | None = None  # only for work during which the weights can't change
        self.asked: set[int] = set()  # the distinct removals, whether or not they had to run
        self.shortcuts: frozenset[str] = frozenset()  # that its removals take
        self.room: Room | None = None  # for a batch of removals, if the device isn't to set it
        self.scored_answers: dict[Any, Tensor] = {}  # by question, the sources that are kept, and the precision
        self.scaled_noise: dict[int, Tensor] = {}  # as large as the model, so it lasts no longer than this engine

    def caching(self, cache: Cache) -> "Engine":
        """Return a copy of this engine that looks its removals up in `cache`, and adds those that it runs."""
        engine = copy.copy(self)
        engine.cache = cache
        engine.asked = set()
        return engine

    def taking(self, shortcuts: Iterable[str], room: Room | None = None) -> "Engine":
        """Return a copy of this engine whose removals take those shortcuts."""
        engine = copy.copy(self)
        engine.shortcuts = frozenset(map(str, shortcuts))
        engine.room = room
        if engine.shortcuts - {BFLOAT16} != self.shortcuts - {BFLOAT16}:  # a shortcut is checked by its own results
            engine.scored_answers = {}
        return engine

    def unrounded(self) -> "Engine":
        """Return a copy of this engine that keeps the model's own precision.

        A map that is made by removals needs that. Rounding averages out of a score, but it reorders small effects.
        """
        return self.taking(self.shortcuts - {BFLOAT16}, self.room)

    def batches(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Split samples into batches of one shape, as large as the device and the model take."""
        room = room_on(self.split.device, self.split.samples.batch_size(indices))
        return self.split.batches_of(indices, min(room.rows, self.max_batch))

    def forward(self, inputs: Any) -> Tensor:
        """Return the outputs alone, with gradients, and with no hook in the model."""
        inputs = laid_out(self.shortcuts, inputs)
        outputs = [self.task.outputs(self.call(self.model, part), count) for _, part, count in self._calls(inputs)]
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]

    # Removing features

    def outputs(self, requests: Sequence[Removals]) -> list[Tensor]:
        """Return the outputs of each request's passes, on the CPU. Nothing is cached."""
        by_pass: dict[Pass, Tensor] = {}
        for passes, outputs in self._run(requests):
            by_pass.update(zip(passes, outputs, strict=True))
        return [
            torch.stack([by_pass[number, row] for row in range(len(request.keep))])
            for number, request in enumerate(requests)
        ]

    def intact_outputs(self, inputs: Any) -> Tensor:
        """Run an intact batch in the way that this engine's removals run, and return its outputs on the CPU."""
        return self._checked_forward(each_tensor(Tensor.clone, inputs))

    def outputs_for(self, samples: Iterable[Any]) -> list[Tensor]:
        """Run inputs that were made elsewhere, each given as a batch of one. Return each one's outputs likewise."""
        rows = room_on(self.split.device, self.split.samples.batch_size(self.split.test)).rows
        parts = (Rows([(number, 0)], inputs) for number, inputs in enumerate(samples))
        by_pass: dict[Pass, Tensor] = {}
        for batch in full_batches(parts, rows):
            by_pass.update(zip(batch.passes, self.intact_outputs(batch.inputs)[:, None], strict=True))
        return [by_pass[one_pass] for one_pass in sorted(by_pass)]

    def token_scores(self, requests: Sequence[Removals]) -> list[list[Tensor]]:
        """Return the log-probability of each token of the whole answer, for each of the requests' passes.

        A question's statements share those passes, so each runs once.
        """
        samples = cast(Answered, self.split.samples)
        is_rounded = BFLOAT16 in self.shortcuts
        keys: list[list[Any]] = []
        missing: list[Removals] = []
        missing_keys: list[list[Any]] = []
        planned = set(self.scored_answers)
        for request in requests:
            question = samples.row_of(request.cut.index)
            keys.append([(question, keep.tobytes(), is_rounded) for keep in request.keep])
            new_rows = {key: row for row, key in enumerate(keys[-1]) if key not in planned}
            planned.update(new_rows)
            missing.append(request._replace(keep=request.keep[list(new_rows.values())]))
            missing_keys.append(list(new_rows))

        reader = self.taking([PADDED], SERVED_AT_ONCE) if samples.is_served else copy.copy(self)
        reader.call = samples.answerer.by_token
        for passes, outputs in reader._in_batches(missing):
            for (number, row), scores in zip(passes, outputs, strict=True):
                length = len(samples.answer(missing[number].cut.index).tokens)
                self.scored_answers[missing_keys[number][row]] = scores[:length]
        return [[self.scored_answers[key] for key in request_keys] for request_keys in keys]

    def effects(self, requests: Sequence[Removals], classes: Sequence[int]) -> list[Effects]:
        """Measure what each request's removals do to the class beside it. Repeats and cached removals don't run."""
        shared: Cache = {} if self.cache is None else self.cache
        caches = [{} if request.cut.index is None else shared for request in requests]  # foreign inputs have no name
        ids: list[list[int]] = []
        missing: list[Removals] = []
        missing_ids: list[list[int]] = []
        planned: set[tuple[int, int, int]] = set()
        for request, chosen, cache in zip(requests, classes, caches, strict=True):
            keep = np.vstack([np.ones((1, request.cut.count), dtype=bool), request.keep])  # the intact input leads
            removals = removal_ids(request.cut, keep, self._way(request))
            self.asked.update(removals)
            if BFLOAT16 in self.shortcuts:  # an exact removal stands in for a rounded one, and never the reverse
                removals = [removal if (removal, chosen) in cache else rounded_id(removal) for removal in removals]
            new_rows = []
            for row, removal in enumerate(removals):
                if (removal, chosen) not in cache and (id(cache), removal, chosen) not in planned:
                    planned.add((id(cache), removal, chosen))
                    new_rows.append(row)
            ids.append(removals)
            missing.append(request._replace(keep=keep[new_rows]))
            missing_ids.append([removals[row] for row in new_rows])

        with keeping_casts(self.split.device):
            for passes, outputs in self._run(missing):
                for number, members in groupby(range(len(passes)), key=lambda place: passes[place][0]):
                    places = list(members)
                    ran = [missing_ids[number][passes[place][1]] for place in places]
                    self._keep_readings(caches[number], missing[number].cut, ran, outputs[places], classes[number])
        return list(map(_looked_up, caches, ids, classes))

    def take_as_intact(self, cuts: Sequence[Cut], classes: Sequence[int]) -> None:
        """Say that these samples' `intact` outputs are this model's own, so that they needn't run again."""
        for cut, chosen in zip(cuts, classes, strict=True):
            if self.cache is not None and cut.index is not None and cut.intact is not None:
                whole = removal_ids(cut, np.ones((1, cut.count), dtype=bool), self.split.removal)
                self._keep_readings(self.cache, cut, whole, cut.intact.float().cpu(), chosen)

    def _keep_readings(self, cache: Cache, cut: Cut, removals: list[int], outputs: Tensor, chosen: int) -> None:
        assert cut.intact is not None
        components = {chosen}
        if cut.other_class is not None:
            components.add(cut.other_class)
        for component in components:
            rows = readings(self.task.target, outputs, cut.intact, component)
            cache.update(((removal, component), row) for removal, row in zip(removals, rows, strict=True))

    def _way(self, request: Removals) -> str:
        return request.how or (BY_THE_TASK if self.task.remove else self.split.removal)

    def _run(self, requests: Sequence[Removals]) -> Iterator[tuple[list[Pass], Tensor]]:
        """Yield some passes at a time, and their outputs."""
        samples = self.split.samples
        if isinstance(samples, Answered) and samples.shares_passes and self.call == samples.forward:
            return self._by_statement(samples, requests)
        return self._in_batches(requests)

    def _by_statement(self, samples: Answered, requests: Sequence[Removals]) -> Iterator[tuple[list[Pass], Tensor]]:
        for number, (request, scores) in enumerate(zip(requests, self.token_scores(requests), strict=True)):
            index = request.cut.index
            counts = torch.from_numpy(samples.in_statement(index, samples.answer(index)))
            if scores:
                sums = torch.stack(scores)[:, counts].sum(1, keepdim=True)
                yield [(number, row) for row in range(len(scores))], sums / counts.sum().clamp_min(1)

    def _in_batches(self, requests: Sequence[Removals]) -> Iterator[tuple[list[Pass], Tensor]]:
        """A batch depends only on the requests."""
        indices = [request.cut.index for request in requests if request.cut.index is not None]
        samples = self.split.samples
        device = self.split.device
        if SHARED_PREFIX in self.shortcuts:
            batches = by_shared_prefix(self._reduced_inputs(requests, LARGEST_BATCH))
        elif PADDED in self.shortcuts:
            room = self.room or room_on(device, LARGEST_BATCH)
            batches = padded_batches(self._reduced_inputs(requests, room.rows), room, samples.fills or {})
        else:
            rows = samples.batch_size(np.array(indices) if indices else self.split.test)
            room = self.room or room_on(device, 2 * rows if BFLOAT16 in self.shortcuts else rows)  # of half the bytes
            batches = full_batches(self._reduced_inputs(requests, room.rows), room.rows)
        for batch in batches:
            inputs = each_tensor(lambda tensor: tensor.to(device), batch.inputs)
            yield batch.passes, self._checked_forward(inputs)

    def _reduced_inputs(self, requests: Sequence[Removals], size: int) -> Iterator[Rows]:
        """Make the inputs with parts removed only as they are needed, since all of them may not fit in memory."""
        for number, request in enumerate(requests):
            for start in range(0, len(request.keep), size):
                row = start
                for inputs in self._removed(request, request.keep[start : start + size]):
                    count = count_of(inputs)
                    yield Rows([(number, row + offset) for offset in range(count)], inputs)
                    row += count

    def _removed(self, request: Removals, keep: np.ndarray) -> list[Any]:
        cut = request.cut
        if self.task.remove and not request.how:
            return [self.task.remove(each_tensor(Tensor.clone, cut.inputs), gone[None]) for gone in cut.places(~keep)]
        return cut.features.remove(cut, keep, self._way(request))

    @torch.no_grad()
    def _checked_forward(self, inputs: Any) -> Tensor:
        """One transfer brings a batch's outputs back. A batch that doesn't fit the device is halved."""
        device = self.split.device
        try:
            with plainly(), same_draws(self.split.draw_seed, device), precision_of(self.shortcuts, device):
                outputs = self.forward(inputs).float().cpu()
        except torch.OutOfMemoryError:
            largest = min(count_of(inputs), self.max_batch)
            if largest == 1:
                raise
            self.max_batch = largest // 2
        else:
            if not outputs.isfinite().all():
                raise FloatingPointError("The model returns NaN or infinity when parts of its input are removed.")
            return outputs
        return self._checked_forward(inputs)  # outside the handler, whose traceback holds the failed batch's memory

    # Explainers

    def maps(self, explainer: Explainer, cuts: list[Cut], classes: Tensor, *, is_control: bool = False) -> Mask:
        """Make an explainer's maps of one batch. Unless it `is_control`, the cuts' `intact` are this model's own.

        The samples have one shape, unless the engine `mixes_lengths` for this explainer.
        """
        try:
            return self._maps(explainer, cuts, classes, is_control)
        except (BadInput, NotApplicable):
            raise
        except Exception as error:
            if cuts[0].index is not None:
                error.add_note(f"It was explaining {self._culprits(explainer, cuts, classes)}.")
            raise

    def mixes_lengths(self, explainer: Explainer) -> bool:
        """Tell whether texts of several lengths can be explained together. Those of one length seldom fill a batch."""
        return PADDED in self.shortcuts and (explainer.is_occlusion or explainer.traits.keeps_rows)

    def padded(self, cuts: Sequence[Cut]) -> Iterator[tuple[list[int], Any]]:
        """Yield padded batches for a backward pass, each with its rows among the cuts, from the shortest text on."""
        if PADDED not in self.shortcuts:
            return
        room = room_on(self.split.device, LARGEST_BATCH)
        room = room._replace(tokens=room.tokens // KEPT_FOR_BACKWARD)
        texts = [Rows([(row, 0)], cut.inputs) for row, cut in enumerate(cuts)]
        for batch in padded_batches(texts, room, self.split.samples.fills or {}):
            yield [row for row, _ in batch.passes], batch.inputs

    def blank(self, cut: Cut) -> Tensor | None:
        """Return a sample's values with every feature removed, as a batch. None stands for zeros.

        The task's own `remove` gives them, unless it shortens the input, or works through another one.
        """
        if self.task.follows_its_paper:
            return None
        if self.task.remove:
            with suppress(Exception):  # it need not take the removal of everything
                emptied = without(cut, np.arange(cut.count))
                [inputs] = self._removed(emptied, emptied.keep)
                values = cut.features.values(inputs)
                if values.shape[1:] == cut.values.shape and values.isfinite().all() and not values[0].equal(cut.values):
                    return values
        return cut.features.blank(cut, self.split.removal)

    def blanking(self, cut: Cut, chosen: int) -> str | None:
        """Name the way to remove for a method that also runs the input with every feature gone. None is the task's."""
        if self.task.follows_its_paper:
            return ZERO
        if not self.task.remove:
            return cut.features.blanking(cut)
        try:
            self.effects([without(cut, np.arange(cut.count))], [chosen])
        except Exception:  # as when it leaves a bag empty
            return self.split.removal
        return None

    def layer_read(self, explainer: Explainer) -> str:
        """Say in words which layer an explainer reads. The text is empty if it reads none."""
        first = self.split.test[:1]
        [cut] = self.split.cut(first, self.split.load(first)[0])
        return explainer.layer_read(self, cut)

    def _maps(self, explainer: Explainer, cuts: list[Cut], classes: Tensor, is_control: bool) -> Mask:
        engine = self.unrounded() if explainer.takes_shortcuts else self.taking([])
        engine = engine.caching({} if self.cache is None else self.cache)
        own_outputs = None
        if not is_control:
            own_outputs = torch.cat([cut.intact for cut in cuts if cut.intact is not None]).to(self.split.device)
            if explainer.traits.by_removal:
                engine.take_as_intact(cuts, classes.tolist())
        with same_draws(self.split.draw_seed, self.split.device):  # or noise would pass as a change in the map
            return explainer.explain(engine, classes, cuts, own_outputs)

    def _culprits(self, explainer: Explainer, cuts: list[Cut], classes: Tensor) -> str:
        """Name the first sample of a batch on which the explainer also fails alone, or else the whole batch."""
        if len(cuts) > 1:
            for cut, chosen in zip(cuts, classes[:, None], strict=True):
                try:
                    self._maps(explainer, [cut], chosen, is_control=True)
                except Exception:
                    return self.split.name_of(cut.index)
        return listing(self.split.name_of(cut.index) for cut in cuts)

    # Scrambled weights

    @property
    def scrambler(self) -> Scrambler:
        if self.memory.scrambler is None or self.memory.scrambler.model is not self.model:
            self.memory.scrambler = Scrambler(self.model, torch.Generator().manual_seed(self.split.draw_seed))
        return self.memory.scrambler

    @contextmanager
    def scrambled(self, seed: Sequence[int], is_read_only: bool = False) -> Iterator["Engine"]:
        """Yield an engine for the model with every parameter redrawn. The weights come back at the end."""
        with self.scrambler.scrambled(seed, self.scaled_noise if is_read_only else None):
            engine = self.unrounded().caching({})  # rounding was checked on other weights
            engine.scored_answers = {}
            yield engine

    # Sites

    def with_masks(
        self, inputs: Any, masks: Masks | None = None, on_site: Callable[[], object] = lambda: None
    ) -> Prediction:
        """Return the outputs with `masks` imposed, and the model's other masks. Both have gradients."""
        masks = masks or {}
        for kind in masks:
            require_known("mask to impose", kind, [site.kind for site in self.sites])
        features = self.task.features.main
        outputs: list[Tensor] = []
        read_masks: list[dict[str, Mask]] = []
        for rows, part, count in self._calls(inputs):
            imposed = {kind: mask.of_samples(rows) for kind, mask in masks.items()}
            with nullcontext() if self.model.training else same_draws(self.split.draw_seed, self.split.device):
                returned, read = taps.run(self.model, self.sites, part, count, imposed, self.call, on_site, features)
            outputs.append(self.task.outputs(returned, count))
            read_masks.append(read)
        joined = {kind: Mask.joined([read[kind] for read in read_masks]) for kind in read_masks[0]}
        return torch.cat(outputs), {kind: self._with_tokens_hidden(kind, mask, inputs) for kind, mask in joined.items()}

    def at_only(self, site: Site) -> "Engine":
        """Return a copy of this engine without the model's other sites."""
        engine = copy.copy(self)
        engine.sites = [site]
        return engine

    def candidate_sites(self, inputs: Any) -> list[Candidate]:
        return candidates(self.model, inputs, count_of(inputs), self.call)

    def places_of(self, kind: str, mask: Mask, inputs: Any) -> Places | None:
        """Find where in the inputs a site's cells lie."""
        features = self.task.features.main
        mask = mask.on_one_grid()
        [site] = [site for site in self.sites if site.kind == kind]
        declared = locating.as_declared(site, mask, features.values(inputs).shape, features)
        if declared or mask.grid or mask.layers or mask.in_windows:
            return declared
        cells = mask.values.shape[2]
        shapes = tuple(tensor.shape[1:] for tensor in tensors_in(inputs))
        key = (site.name, kind, cells, shapes)
        if key not in self.layouts:
            _, first_inputs, _ = next(self._calls(inputs))
            with same_draws(self.split.draw_seed, self.split.device):
                self.layouts[key] = locating.as_used(site, cells, self.model, first_inputs, self.call, features)
        return self.layouts[key]

    def _with_tokens_hidden(self, kind: str, mask: Mask, inputs: Any) -> Mask:
        if mask.grid or mask.layers or not tensors_in(inputs):
            return mask
        return with_tokens_hidden(mask, self.places_of(kind, mask, inputs), self.split.samples.special_places(inputs))

    def _calls(self, inputs: Any) -> Iterator[tuple[slice, Any, int]]:
        """Split the samples into calls that the model can take. Yield which they are, their inputs, and how many."""
        count = count_of(inputs)
        for start in range(0, count, self.max_batch):
            rows = slice(start, min(start + self.max_batch, count))
            yield rows, inputs if count <= self.max_batch else of_samples(inputs, rows), rows.stop - start


def _looked_up(cache: Cache, ids: list[int], chosen: int) -> Effects:
    """The first of the `ids` is the intact input's."""
    change, evidence, score = np.array([cache[removal, chosen] for removal in ids]).T
    if np.isnan(evidence[1:]).any() and not np.isnan(evidence[0]):
        raise BadInput(NAN_TARGET)
    return Effects(change[1:], evidence[0] - evidence[1:], score[1:])
