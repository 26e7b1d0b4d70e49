"""The tabs' forms and the app's guards, without a browser."""

import gradio as gr
import pytest

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.ui import app
from mgt_core.ui.host import Host
from mgt_core.ui.sources import Limits
from mgt_core.workflows.calls import VERBS
from mgt_core.workflows.config import DEFAULT_DETECTORS

TABS = (app.DemoTab, app.BuildTab, app.AttackTab, app.TrainTab, app.EvaluateTab)
ANY_DATA = {"data": "mine.csv", "text_column": "Words", "human_label": ["pupil"], "normalise_whitespace": True}
UNUSUAL = {
    "detect": {"texts": ["Any words"], "detectors": ["lrr:max_tokens=64", "a/folder"], "attacks": ["typo+homoglyph"]},
    "build": ANY_DATA
    | {"temperature": [0.5, 1.0], "mode": ["template"], "template": "Mend this:\n{text}\n", "seed": 4},
    "attack": ANY_DATA | {"attacks": ["typo:rate=[0.1,0.2]", "@raid"], "damage": ["similarity"], "variants": 2},
    "train": ANY_DATA | {"detector": "mpu:preset=cpu", "fpr": 0.05, "bands": [100, 200], "dtype": "bfloat16"},
    "evaluate": {"data": ["one.csv", "two.csv"], "train": "three.csv", "detectors": ["@fast"], "by": ["writer"]},
}


def made(kind, limits=None):
    with gr.Blocks(analytics_enabled=False):
        return kind(Host(limits))


def filled(tab, keywords):
    return {control: control.value for control in tab.inputs} | tab.fill(keywords)


@pytest.mark.parametrize("kind", TABS)
def test_every_option_has_a_control_and_a_call_survives_the_form(kind):
    tab = made(kind)
    assert VERBS[tab.verb].config.model_fields.keys() <= {name for form in tab._forms for name in form.names}
    for keywords in (UNUSUAL[tab.verb], *({"data": "example"} | preset for preset in tab.presets.values())):
        call = tab.host.plan(tab.verb, keywords)
        again = tab.plan(filled(tab, call.keywords)).keywords
        assert again == call.keywords or again == call.keywords | {"detectors": list(DEFAULT_DETECTORS)}


@pytest.mark.parametrize("limits", [None, Limits()])
@pytest.mark.parametrize("kind", TABS)
def test_a_tab_s_defaults_pass_its_own_check(kind, limits):
    tab = made(kind, limits)
    assert tab.plan({control: control.value for control in tab.inputs}).verb == tab.verb


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("evaluate: {data: &a example, train: *a}", "has an alias"),
        ("evaluate: {data: example, out: elsewhere}", "set out"),
        ("build: {data: example}", "needs a section evaluate"),
        ("evaluate: [", "not valid YAML"),
    ],
)
def test_a_visitor_s_yaml_meets_the_same_rules(text, words):
    with pytest.raises(InputError, match=words):
        made(app.EvaluateTab, Limits())._command_box._read(text)


def test_only_a_public_app_is_served_to_others(monkeypatch):
    launched = []
    monkeypatch.setattr(gr.Blocks, "launch", lambda self, **options: launched.append((self.host.public, options)))
    local = mgt_core.create_app()
    for options in ({"share": True}, {"server_name": "0.0.0.0"}):
        with pytest.raises(InputError, match="public=True"):
            local.launch(**options)
    local.launch(share=None)  # which Gradio takes for True on a hosted notebook
    app.launch(share=True)
    assert [(public, own["share"], own["server_name"]) for public, own in launched] == [
        (False, False, "127.0.0.1"),
        (True, True, None),
    ]
    assert not local.analytics_enabled
    with pytest.raises(InputError, match="both a user name and a password"):
        app.launch(user="guest")


@pytest.mark.parametrize(("name", "value"), [("ROWS", "many"), ("QUEUE", "0"), ("ROW", "5")])
def test_a_limit_that_is_misspelt_or_impossible_stops_the_app(monkeypatch, name, value):
    monkeypatch.setenv(f"MGT_PUBLIC_{name}", value)
    with pytest.raises(InputError, match=name.lower()):
        mgt_core.create_app(public=True)


def test_no_event_of_the_page_gives_its_outputs_a_spinner():
    """Gradio visits each component that ever had one at every step of every job, which freezes a page this large."""
    events = [event for event in mgt_core.create_app().config["dependencies"] if event["outputs"][1:]]
    assert len(events) > 50
    assert [event["api_name"] for event in events if event["show_progress_on"] != []] == []
