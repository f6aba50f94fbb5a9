"""Finds the bundle that a `model` value names."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.inference.bundle import MANIFEST, Bundle, read_bundle
from edge_perception.inference.known_models import DETR, SHIPPED
from edge_perception.system.files import cache_folder, sha256_of, written_atomically

SHIPPED_FOLDER = Path(__file__).parents[1] / "models"
_DETR_NAMES = (DETR, f"facebook/{DETR}")
_CONVERSION_VERSION = 2  # increase it when a conversion changes, so that cached bundles are remade


def cached_folder(name: str) -> Path | None:
    """Where a downloadable model is cached; None for any other name."""
    return _cache_path(DETR) if name.lower() in _DETR_NAMES else None


def find_bundle(model: str, say: Callable[[str], None]) -> Bundle:
    """Opens a model by name or path. First use downloads a known model, or imports an ONNX file."""
    if model.lower() in SHIPPED:
        return read_bundle(SHIPPED_FOLDER / model.lower())
    if folder := cached_folder(model):
        return read_bundle(_created(folder, lambda draft: _download_detr(draft, say)))
    path = bundle_folder(model)
    return _import_cached(path, say) if path.is_file() else read_bundle(path)


def is_known(model: str) -> bool:
    return model.lower() in (*SHIPPED, *_DETR_NAMES)


def bundle_folder(model: str) -> Path:
    """The existing path that `model` names: a bundle's folder, or an ONNX file."""
    path = Path(model).expanduser()
    if not model or not path.exists():
        raise UserError(
            f"model {model!r} is not a bundle's folder, an ONNX file or a known name "
            f"({', '.join(SHIPPED)}, {DETR})"
        )
    return path.parent if path.name == MANIFEST else path


def cached_bundle(key: str, write: Callable[[Path], None]) -> Bundle:
    """Opens the bundle that is cached under `key`, which `write` makes if it is missing."""
    return read_bundle(_created(_cache_path(hashlib.sha256(key.encode()).hexdigest()[:32]), write))


def cached_file(name: str, write: Callable[[Path], None]) -> Path:
    """The path of a cached ONNX file, which `write` makes if it is missing."""
    return _created(Path(f"{_cache_path(name)}.onnx"), write)


def _cache_path(name: str) -> Path:
    return cache_folder() / "models" / f"{name}.{_CONVERSION_VERSION}"


def _download_detr(folder: Path, say: Callable[[str], None]) -> None:
    from edge_perception.inference.detr.conversion import write_detr_bundle

    write_detr_bundle(folder, say)


def _import_cached(path: Path, say: Callable[[str], None]) -> Bundle:
    from edge_perception.inference.importing.importer import ImportOptions, import_onnx, input_files

    def write(draft: Path) -> None:
        try:
            import_onnx(path, draft, ImportOptions(), say)
        except UserError as error:
            if " --" not in str(error):
                raise
            hint = "Those options belong to `edge-perception model import`, which makes a bundle"
            raise UserError(f"{error}. {hint}") from error

    return cached_bundle(str([(file.name, sha256_of(file)) for file in input_files(path)]), write)


def _created(path: Path, write: Callable[[Path], None]) -> Path:
    if not path.exists():
        try:
            with written_atomically(path) as draft:
                write(draft)
        except OSError as error:
            if not path.exists():  # else another process has just made it
                raise UserError(
                    f"can't write {path}: {error.strerror}. XDG_CACHE_HOME moves the cache"
                ) from error
    return path
