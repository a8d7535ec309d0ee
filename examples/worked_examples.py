"""Two small examples that can be checked by hand."""

from evalreport import Report, evaluate

# 5 true positives, 2 false negatives, 1 false positive and 2 true negatives.
y = ["dog"] * 7 + ["other"] * 3
y_pred = ["dog"] * 5 + ["other"] * 2 + ["dog"] + ["other"] * 2
dogs = evaluate(y, y_pred, pos_label="dog")
print({key: round(dogs.metrics[key], 4) for key in ("precision", "recall", "accuracy")})

# Rows are the true classes.
animals = Report.from_confusion_matrix(
    [[4, 1, 1], [6, 2, 2], [3, 0, 6]], labels=["Cat", "Fish", "Hen"]
)
print(animals.per_class[["support", "precision", "recall", "f1"]].round(4))
keys = ("accuracy", "f1_macro", "f1_weighted", "ovr_accuracy_macro")
print({key: round(animals.metrics[key], 4) for key in keys})
