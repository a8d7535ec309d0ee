"""The distributions of the per-image metrics, and the worst images."""

from typing import Any

from evalreport.plotting.distributions import MAX_PLOTTED_CLASSES, list_distribution_figures
from evalreport.rendering.class_table import MAX_CLASS_ROWS
from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.images import PERCENTILES
from evalreport.results.report import Results
from evalreport.utils import formatting


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the tables, the box plots and the mIoU percentiles."""
    catalog = results.metric_values.catalog
    return {
        "distribution_titles": {
            name: catalog.columns[key].title
            for name, key in list_distribution_figures(results).items()
        },
        "max_plotted_classes": MAX_PLOTTED_CLASSES,
        "class_medians": _build_class_median_table(results),
        "images": _build_worst_images_table(results),
        "percentiles": _format_percentiles(results),
    }


def _build_class_median_table(results: Results) -> Table:
    """Build the table of each class's missed images, and its per-image medians with quartiles."""
    images, keys = results.images, list_distribution_figures(results).values()
    descriptions = [results.metric_values.catalog.columns[key] for key in keys]
    titles = [
        "Median " + (description.short_title or description.title.removeprefix("Per-image "))
        for description in descriptions
    ]
    table = Table("Per-image medians", ["Class", "Images", "Missed", *titles])
    if not keys or not images or images.class_image_counts is None or images.missed_counts is None:
        return table
    for index in images.listed_classes[:MAX_CLASS_ROWS]:
        row = [
            Cell(results.schema.class_names[index]),
            make_count_cell(images.class_image_counts[index]),
            make_count_cell(images.missed_counts[index]),
        ]
        for key in keys:
            _, first, median, third, _ = images.class_percentiles[key][:, index].tolist()
            row.append(table.make_number_cell(median))
            row[-1].text, row[-1].annotation = table.format_estimate(median, first, third)
        table.rows.append(row)
    return table


def _build_worst_images_table(results: Results) -> Table:
    """Build the table of the images with the lowest mean IoU.

    It has no rows unless there are at least two images.
    """
    worst_images = results.images.worst_images if results.images and results.unit_count > 1 else ()
    has_names = any(image.name is not None for image in worst_images)
    headers = ["Most false negatives", "mIoU", "Pixel accuracy"]
    if has_names:
        headers.insert(0, "Image" if results.has_ids else "Index")
    table = Table("Worst images", headers, text_columns=tuple(range(len(headers) - 2)))
    for image in worst_images:
        name_cells = [Cell(formatting.truncate(str(image.name), 200))] if has_names else []
        table.rows.append(
            [
                *name_cells,
                Cell(results.schema.class_names[image.most_missed_class]),
                table.make_number_cell(image.iou),
                table.make_number_cell(image.accuracy),
            ]
        )
    return table


def _format_percentiles(results: Results) -> dict[int, str]:
    """Return the formatted per-image IoU by percentile, or an empty dict without images."""
    values = results.images.percentiles.tolist() if results.images else []
    return dict(zip(PERCENTILES, map(formatting.format_number, values), strict=False))
