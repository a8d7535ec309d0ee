"""Evaluate two directories of PNG masks, matched by file name."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from evalreport.api.builder import evaluate_batch
from evalreport.api.report import Report
from evalreport.diagnostics.request import ReportRequest
from evalreport.readers.explicit_options import create_typed_mapping, parse_label_options
from evalreport.readers.png import Palettes, read_png
from evalreport.schema.options import Options
from evalreport.tasks.segmentation import SEGMENTATION
from evalreport.tasks.segmentation.masks import encode_confusion_cells
from evalreport.tasks.segmentation.measurement import MaskPair
from evalreport.tasks.segmentation.pixel_counts import ConfusionCells, count_confusion_cells
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.parallel import MAX_THREADS
from evalreport.validation.prepare import InputPlan, RawArguments, attach_row_columns


def evaluate_mask_directories(
    truth: Path, predicted: Path, options: Options, request: ReportRequest
) -> Report:
    """Evaluate the masks, reducing each pair to confusion counts as it is read."""
    if options.get("task") not in (None, SEGMENTATION.name):
        raise InputError("Two directories of masks imply --task segmentation. Omit --task.")
    true_files, predicted_files = _list_masks(truth), _list_masks(predicted)
    for directory, missing in (
        (predicted, true_files.keys() - predicted_files),
        (truth, predicted_files.keys() - true_files),
    ):
        if missing:
            raise InputError(
                f"{directory} lacks {formatting.join_reprs(sorted(missing), 3)}. Masks are matched "
                "by file name, so give both directories the same names."
            )

    palettes = Palettes()

    def count_pair(name: str) -> ConfusionCells:
        """Return the true classes, predicted classes and pixel counts of one pair of masks."""
        paths = true_files[name], predicted_files[name]
        masks = list(map(read_png, paths))
        true_mask, predicted_mask = (mask.classes for mask in masks)
        if true_mask.shape != predicted_mask.shape:
            raise InputError(
                f"{name} has shape {true_mask.shape} in {truth} but {predicted_mask.shape} in "
                f"{predicted}. Resize the prediction to the true mask."
            )
        cells = count_confusion_cells(true_mask, predicted_mask)
        for path, mask, used_indices in zip(paths, masks, cells[:2], strict=True):
            palettes.check(path, mask, used_indices)
        return cells

    names = sorted(true_files)
    with ThreadPoolExecutor(MAX_THREADS) as pool:
        cells = list(
            tqdm(
                pool.map(count_pair, names),
                "Reading",
                len(names),
                leave=False,
                unit=" masks",
                disable=None,
                delay=1,
            )
        )

    def load_masks(index: int) -> MaskPair:
        """Read the pair of masks at `index` again, so that only a few are in memory at once."""
        name = names[index]
        return MaskPair(read_png(true_files[name]).classes, read_png(predicted_files[name]).classes)

    parsed_options = request.metric_set.get_encoder_options(
        parse_label_options(options, create_typed_mapping([0]))
    )
    parsed_options["task"] = "segmentation"
    schema, batch, images, _ = encode_confusion_cells(
        cells, load_masks, parsed_options, None, SEGMENTATION, streamed=False
    )
    return evaluate_batch(
        *attach_row_columns(
            RawArguments(None, columns={"ids": names}),
            batch,
            images,
            InputPlan(schema),
            streamed=False,
        ),
        request,
    )


def _list_masks(directory: Path) -> dict[str, Path]:
    """Return the PNG files under `directory` by relative path, or raise if there are none."""
    files = {
        path.relative_to(directory).as_posix(): path
        for path in directory.rglob("*")
        if path.suffix.lower() == ".png" and not path.name.startswith(".")
    }
    if not files:
        raise InputError(
            f"{directory} is not a directory of PNG files. Pass one predictions file, or two "
            "directories of masks: the true and the predicted."
        )
    return files
