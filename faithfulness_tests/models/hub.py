"""A published model's files, from a folder or the Hugging Face Hub. Code and pickles are never fetched."""

from pathlib import Path

from faithfulness_tests.problems import BadInput

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]


def model_folder(name: str, with_weights: bool = True) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if name.startswith((".", "/", "~")) or folder.exists():
            raise BadInput(f"The model {name} is not a folder. Name the folder that holds its config.json.")
        folder = _downloaded(name, [*SMALL_FILES, "*.safetensors"] if with_weights else SMALL_FILES)
    if not with_weights:
        return folder
    if (folder / "adapter_config.json").is_file() and not (folder / "model.safetensors").is_file():
        raise BadInput(
            f"The model {name} is a PEFT adapter, which holds only a part of the weights. Merge it into its base, as "
            "with `model.merge_and_unload().save_pretrained(folder)`, and name that folder."
        )
    if not (folder / "config.json").is_file():
        raise BadInput(f"The model {name} has no config.json, so it is not one of timm's or transformers'.")
    if not any(folder.glob("*.safetensors")):
        raise BadInput(f"The model {name} has no safetensors file, and a pickle is never loaded. Save it as one.")
    return folder


def _downloaded(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    repository, _, revision = name.partition("@")
    try:
        with disable_progress_bars():
            commit = _commit_of(repository, revision or None)
            files = snapshot_download(repository, revision=commit, allow_patterns=patterns, ignore_patterns=["*/*"])
        return Path(files)
    except Exception as error:  # its errors of the network are those of whichever HTTP library it uses
        causes = (error, error.__cause__)
        if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
            raise BadInput(
                f"The model {repository} is gated. Accept its terms on its page of the Hugging Face Hub, and log in "
                "with `hf auth login`."
            ) from error
        if any(isinstance(cause, errors.RevisionNotFoundError) for cause in causes):
            raise BadInput(f"The model {repository} has no branch, tag or commit {revision!r}.") from error
        if isinstance(error, OSError) and error.filename:
            raise BadInput(
                f"The model {name} can't be saved in Hugging Face's cache: {error.strerror}, at {error.filename}. Set "
                "HF_HOME to a folder that can be written to."
            ) from error
        responses = [getattr(cause, "response", None) for cause in causes]
        is_refused = any(getattr(response, "status_code", 0) in (401, 403, 404) for response in responses)
        if is_refused or isinstance(error, errors.HFValidationError):
            raise BadInput(
                f"Unknown model {name!r}: it is no folder, and the Hugging Face Hub has no such model that you may "
                "read. Check its name, such as timm/resnet18.a1_in1k, or log in if it is private."
            ) from error
        if isinstance(error, TypeError | AttributeError):
            raise BadInput(f"The model {name} can't be fetched: {error}. Upgrade huggingface_hub.") from error
        raise BadInput(
            f"The model {name} isn't in the cache, and the Hugging Face Hub can't be reached: there may be no network. "
            "Connect, or name a folder that holds the model."
        ) from error


def _commit_of(repository: str, revision: str | None) -> str | None:
    """Take the commit that config.json comes from, as transformers does. A mirror may list one that it lacks."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision)).parent.name
    except errors.RemoteEntryNotFoundError:  # the other files tell what it is instead
        return revision
