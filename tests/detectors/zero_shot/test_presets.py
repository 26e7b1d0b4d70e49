import huggingface_hub
import pytest
from huggingface_hub.errors import RevisionResolutionError

import mgt_core
from mgt_core.contracts import InputError, is_server, register, registry, specs
from mgt_core.models import hub


def test_every_zero_shot_detector_has_a_valid_preset_that_says_what_it_takes():
    for name in registry.group("detectors", "zero-shot"):
        plugin = registry.find("detectors", name)
        notes = [hub.preset_note(plugin, preset) for preset in plugin.presets]
        assert notes or name == "raidar"  # its authors' model has been retired
        assert all(note.endswith(" GB") for note in notes), name


def test_no_preset_names_a_served_model_which_its_provider_could_retire():
    plugins = [plugin for kind in ("detectors", "attacks") for plugin in registry.available(kind).values()]
    assert not [
        p.name for p in plugins for preset in p.presets.values() if any(map(is_server, map(str, preset.values())))
    ]


def test_a_parameter_wins_over_its_preset():
    [(_, found)] = specs.parse("detectors", "binoculars:max_tokens=null,preset=paper")
    assert (found.observer, found.max_tokens) == ("tiiuae/falcon-7b", None)
    with pytest.raises(InputError, match="Choose from: paper, falcon"):
        specs.parse("detectors", "fast-detectgpt:preset=large")


def test_a_group_hands_on_a_preset_but_none_that_sends_text_away():
    found = {plugin.name: plugin for _, plugin in specs.parse("detectors", "@zero-shot:preset=paper")}
    assert (found["lastde"].model, found["raidar"]) == ("EleutherAI/gpt-j-6b", type(found["raidar"])())

    @register("served")
    class Served(registry.find("detectors", "raidar")):
        presets = {"hosted": {"rewriter": "openai:any"}}  # noqa: RUF012

    with pytest.raises(InputError, match="No member of @zero-shot has a preset"):
        specs.parse("detectors", "@zero-shot:preset=hosted")


def test_the_download_size_is_heard_before_the_hub_is_asked_for_anything(monitor, events, monkeypatch):
    def unreachable(*given, **options):
        raise RevisionResolutionError("no network")

    monkeypatch.setattr(huggingface_hub, "resolve_revision", unreachable)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *given, **options: None)
    with pytest.raises(InputError, match="did not provide it"):
        mgt_core.detect("text", detectors="binoculars:preset=paper", monitor=monitor)
    assert [(event.level, "about 28.8 GB" in event.text) for event in events] == [("warning", True)]
