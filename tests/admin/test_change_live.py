"""A change, a challenger, a promotion and a rollback across them, on a real broker."""

import itertools
import json
import re
from contextlib import ExitStack

from tests.harness import Process, Site, wait_for
from tests.service.test_crashes import flowing
from tests.support import encoded, stream


def test_a_model_is_changed_under_a_steady_feed(kafka, topic, client, tmp_path):
    site, probe = Site(kafka, topic, client), encoded(stream(1)[0])
    (tmp_path / "old.toml").write_text("l2 = 0.0")

    def served():
        return json.loads(server.get("/predict", probe)[1])

    def total(name, **labels):
        return sum(each.metric(name, **labels) for each in instances)

    def do(*command):
        """Returns what it printed, once the service has learned on."""
        result = site.cli(*command)
        assert result.status == 0, result.err
        learned = total("learned_total")
        wait_for(lambda: total("learned_total") > learned + 150, "more to be learned")
        return result.out

    with ExitStack() as stack:
        instances = [stack.enter_context(site.start("--takeover-after", "10s")) for _ in range(2)]
        instances[0].await_log("learning from|standing by")
        wait_for(lambda: total("role", role="learner"), "a learner")
        server = stack.enter_context(Process("serve", *site.flags))
        server.await_log("following")
        instances[1].await_log("learning from|standing by")
        with flowing(site) as sent:
            server.await_step(300)
            wait_for(lambda: total("role", role="standby"), "a standby")
            recoveries = total("recoveries_total")
            printed = do("change", "--l2", 0.001)
            assert "--l2 goes from 0.0 to 0.001" in printed
            do("change", "--config", tmp_path / "old.toml", "--candidate", 'b "1":ignore=y')
            [challenger] = (report := site.inspect())["challengers"]
            assert (report["settings"]["l2"], challenger["difference"]["mean"] > 0) == (0.001, True)
            counts = [
                each.metric("candidate_log_loss_count", candidate='b "1"') or 0
                for each in instances
            ]
            assert sum(counts) > 0
            assert "--model" in site.cli("change", "--model", "adaline").err
            do("promote", 'b "1"')
            wait_for(lambda: served()["model"] == 'b "1"', "serve to follow")
            assert re.search(r'promotion +b "1" is published', site.cli("inspect").out)
            do("rollback", "--to", re.search(r"--to (commit:\d+)", printed)[1])
            wait_for(lambda: served()["model"] == "default", "serve to follow")

        ids = [each["id"] for each in sent if each != b"bad"]
        messages = site.await_messages(f"{topic}.predictions", len(ids))
        assert [each.popen.poll() for each in (*instances, server)] == [None] * 3
        assert total("recoveries_total") == recoveries
        assert sum(each.log.count("pausing for an operator's command") for each in instances)
        assert all("following the model's stored settings" in each.log for each in instances)
        assert not any(each.metric("state_differences_total") for each in (*instances, server))
    predictions = [json.loads(message.value()) for message in messages]
    assert [each["id"] for each in predictions] == ids
    models = [name for name, _ in itertools.groupby(each["model"] for each in predictions)]
    assert models == ["default", 'b "1"', "default"]
    report = site.inspect()
    kinds = [each["kind"] for each in report["changes"]]
    assert kinds == ["change", "challenger", "promotion", "rollback"]
    assert (report["settings"]["l2"], report["challengers"]) == (0, [])
    audit = site.cli("replay", "--audit", "--json").json
    assert (audit["passed"], audit["records"], len(audit["replacements"])) == (True, len(sent), 4)
