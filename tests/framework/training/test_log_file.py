import json

import pytest
from toy_runs import make_trainer

from chainer.training import extensions
from chainer.training.extensions import _json_list


@pytest.mark.parametrize("small", [0, 1 << 18], ids=["in-place", "replaced"])
def test_the_log_is_whole_after_each_entry_and_each_is_encoded_a_few_times(tmp_path, monkeypatch, small):
    encoded, encode = [], _json_list._text
    monkeypatch.setattr(_json_list, "_SMALL", small)
    monkeypatch.setattr(_json_list, "_text", lambda entries: encoded.append(len(entries)) or encode(entries))
    trainer = make_trainer(tmp_path, (40, "iteration"))
    report = extensions.LogReport(trigger=(1, "iteration"), postprocess=lambda entry: entry.update(note="é\n]"))

    def check(_):
        assert (tmp_path / "log").read_text() == json.dumps(report.log, indent=4)

    trainer.extend(report)
    trainer.extend(check)
    trainer.run()
    assert len(report.log) == 40 and sum(encoded) <= 4 * 40


def test_the_log_follows_edits_and_outlives_its_file(tmp_path):
    trainer = make_trainer(tmp_path, (9, "iteration"))
    report = extensions.LogReport(trigger=(1, "iteration"))
    trainer.extend(report)
    trainer.extend(lambda _: report.log[-1].update(late=1), trigger=(2, "iteration"))
    trainer.extend(lambda _: (tmp_path / "log").unlink(), trigger=(5, "iteration"))
    trainer.extend(lambda _: report.log[0].update(first=1), trigger=(9, "iteration"))
    trainer.run()
    assert json.loads((tmp_path / "log").read_text()) == report.log
