import json

import jobs
import pytest
from made import collection


@pytest.mark.usefixtures("sighted_teacher")
@pytest.mark.parametrize("recipe", ["st-sam", "fcl-cod"])
def test_a_papers_recipe_says_that_it_learns_one_class(tmp_path, tiny, recipe, capsys):
    boxes = collection(tmp_path, 4, masks=range(2), boxes=range(4)) / "boxes.json"
    document = json.loads(boxes.read_text())
    document["annotations"][0]["category_id"] = 2
    boxes.write_text(json.dumps(document))
    assert jobs.train(tmp_path, tiny, recipe, "run").class_names == ("object",)
    assert f"2 classes, and {recipe} learns them as one" in capsys.readouterr().err
