"""The user's part of a run's recipes: worked out once for each model and function, and the same in every worker."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from faithfulness_tests.problems import listing
from faithfulness_tests.store.fingerprint import Fingerprinter
from faithfulness_tests.store.recipes import UNKEYED, Described, describe_key

Describe = Callable[[Any, Fingerprinter], Described]
Once = Callable[[str, Callable[[], Any]], Any]  # gives every process what the first to ask for that name computed


class UsersCode:
    def __init__(self, fingerprint: Fingerprinter, run: str, say: Callable[[str], None], once: Once) -> None:
        self.fingerprint = fingerprint
        self.run = run
        self.say = say
        self.once = once
        # A user's callable may not be hashable, so it goes by its id. Each is held, so that no id is used twice.
        self._by_identity: dict[tuple[int, int], tuple[Any, Described]] = {}
        self._by_role: dict[tuple[str, str], Described] = {}

    def described(self, code: Any, describe: Describe, key: Any, variant: str, role: str) -> Described:
        """`key` is what the user adds, and `role` is what the code is to the variant, such as "own twin"."""

        def compute() -> dict[str, Any]:
            identity = id(code), id(key)
            if identity not in self._by_identity:
                description = self._with_key(describe(code, self.fingerprint), key, variant)
                self._by_identity[identity] = code, description
            _, description = self._by_identity[identity]
            return asdict(description)

        if (variant, role) not in self._by_role:
            # One worker computes it for all, as they must share one training. An unseeded generator, or a time,
            # would differ between them.
            shared = self.once(repr((variant, role)), compute)
            self._by_role[variant, role] = Described(**shared)
        return self._by_role[variant, role]

    def _with_key(self, description: Described, key: Any, variant: str) -> Described:
        if key is not None:  # the user vouches that it covers whatever can't be read
            return replace(description, recipe=description.recipe | describe_key(key, self.fingerprint))
        if not description.unreadable:
            return description
        unreadable = listing(sorted(set(description.unreadable)))
        self.say(
            f"{variant} can't be keyed, so every run redoes it: it holds {unreadable}, "
            "whose state can't be read. To keep it in the store, add key=1 to its Variant, or to what stands for "
            "one, and change that whenever this state changes"
        )
        return replace(description, recipe=description.recipe | {UNKEYED: self.run})
