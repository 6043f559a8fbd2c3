import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "differentiable.md"


def test_the_manuals_own_model_learns_soft_f1():
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    names = {}
    exec(example, names)
    assert names["f1"] > 0.9  # Predicting every label gives 0.83.
