import pandas as pd

FRAME = pd.DataFrame({"label": [0, 1, 2, 2, 1], "prediction": [0, 1, 2, 1, 1]})


def test_sheet_is_selected_by_name(command):
    with pd.ExcelWriter("p.xlsx") as workbook:
        FRAME.to_excel(workbook, sheet_name="val")
        FRAME[:3].to_excel(workbook, sheet_name="test")
    assert "--sheet NAME" in command("p.xlsx", status=2).output
    assert "'val' and 'test'" in command("p.xlsx", "--sheet", "train", status=2).output
    assert command("p.xlsx", "--sheet", "test").report.metrics["accuracy"] == 1


def test_row_of_error_cells_is_rejected(command):
    for row in (2, 4):
        frame = FRAME.astype(object)
        frame.loc[row] = "#N/A"
        frame.to_excel("p.xlsx", index=False)
        assert (
            f"'#N/A', a spreadsheet's error, in row {row + 2}" in command("p.xlsx", status=2).output
        )
