import json

from handmade import write_model
from samples import write_still

import linelens
from linelens.evaluation.evaluate import evaluate_path


def test_info_shows_the_card_and_its_results(cli, model_path, tmp_path):
    write_still(tmp_path / "d/a.png", 80)
    (tmp_path / "d/labels.csv").write_text("file,state,level\na.png,bad,80")
    results = {"evaluation": evaluate_path(linelens.load(model_path), tmp_path / "d").as_dict()}
    write_model(model_path, results=results, fingerprints=bytes(24), network="net\x1b[2J")
    text = cli("info", model_path).stdout
    assert all(words in text for words in ("ok (good)", "32x48", "3 images", "0 errors in 1 image", "net\\x1b[2J"))
    card = json.loads(cli("info", model_path, "--json").stdout)
    assert (card["targets"][0]["good"], card["training_images"], card["results"]) == (["ok"], 3, results)


def test_a_damaged_model_is_refused(cli, model_path):
    model_path.write_bytes(model_path.read_bytes()[:-1])
    done = cli("info", model_path)
    assert (done.returncode, done.stdout) == (2, "")
