"""How a study's figures came about, in words."""

from mljax.data.errors import counted
from mljax.evaluation import conditions
from mljax.evaluation.axes import setting_text
from mljax.messages.escaping import joined
from mljax.messages.titles import metric_title
from mljax.study.analysis.study_results import Results


def text(results: Results) -> str:
    """The splits, the selection and any conditions, in a few sentences."""
    splits, selection = results.manifest["splits"], results.manifest["selection"]
    stratified = "stratified " if splits.get("stratify") else ""
    if splits["kind"] == "holdout":
        shares, repeats = _shares(splits["test_fraction"]), splits["repeats"]
        over = counted(repeats, f"{stratified or 'random '}{shares} split")
        text = f"Mean ± std over {over}" if repeats > 1 else f"Results of {over}"
    elif splits["kind"] == "kfold":
        repeats = f"{splits['repeats']} × " if splits["repeats"] > 1 else ""
        text = f"Mean ± std over {repeats}{stratified}{splits['folds']}-fold cross-validation"
    elif splits["kind"] == "given":
        text = "Mean ± std over the splits that were given"
    else:
        text = "Results on each data set's own train/test cut"
    text += f", seed {results.manifest['seed']}."
    if results.seeds > 1:
        text += (
            f" Each split is run with {results.seeds} seeds, and the mean ± std is over all those "
            "runs. Seeds never count as further splits in a test."
        )
    if grouped := [data["name"] for data in results.manifest["data"] if data.get("groups")]:
        where = "" if len(grouped) == len(results.data) else f" in {joined(grouped)}"
        text += f" Each group of rows stays on one side{where}."
    if copied := [data["name"] for data in results.manifest["data"] if data.get("copies")]:
        text += f" Copies of a row stay on one side in {joined(copied)}."
    if unranked := [metric_title(m) for m in results.metrics if m not in results.higher_is_better]:
        text += f" Not ranked, for lack of a declared higher_is_better: {joined(unranked)}."
    if value := results.manifest.get("zero_division"):
        text += f" A ratio of 0/0 counts as {value:g}."
    if any(entry.selection == "validation" for entry in results.entries):
        shares = _shares(selection["validation_fraction"])
        inner = counted(selection["inner_splits"], f"inner {shares} split")
        text += (
            f" Settings are chosen by {metric_title(selection['by'])} on {inner} "
            "of each split's training rows, then refitted."
        )
    return " ".join([text, *_of_conditions(results)])


def _of_conditions(results: Results) -> list[str]:
    """What a reader must know of how the learners were trained."""
    sentences = []
    if in_force := conditions.in_force(results.condition):
        sentences.append(f"Unless stated, learners are trained with {setting_text(in_force)}.")
    blind = [one["label"] for one in results.manifest["learners"] if not one.get("takes_known")]
    if blind and any(condition.get("hidden_labels") for condition in results.conditions):
        sentences.append(f"A hidden label counts as false for {joined(blind)}.")
    return sentences


def _shares(held_out: float) -> str:
    return f"{100 * (1 - held_out):g}/{100 * held_out:g}"
