from support.pages import dialog, fill, on_menu, submit, toggle
from support.window import DIALOGS, wait_for

pytestmark = DIALOGS

KEY = "made-up-key-0123456789"
OWN_SERVER = '[models.own]\nmodel = "m"\nbase_url = "http://127.0.0.1:9/v1"  # mine\n'


def edit(ui, section, id):
    ui.choose(wait_for(lambda: section.routes.rows.get(id)).more, "Edit")
    return dialog()


def test_a_key_goes_to_the_keychain_and_to_no_file(keychain, machine):
    ui, section = machine.open_settings("models")
    ui.click("Add a model", section)
    fill(dialog().key, "two words")
    ui.click("Add model", dialog())
    ui.see("That is not a key", dialog())
    assert not machine.settings.models
    fill(dialog().key, KEY)
    submit(ui, "Add model")
    ui.see("Available", section)
    assert keychain == {("Tiller", "anthropic"): KEY}
    assert on_menu(ui) == ["builtin/claude-sonnet-5-6"]
    files = [file for file in machine.home.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


def test_without_a_keychain_the_form_names_the_variable(machine):
    ui, section = machine.open_settings("models")
    ui.click("Add a model", section)
    ui.choose(dialog().api, "OpenRouter")
    ui.see("no keychain. Set OPENROUTER_API_KEY in your environment", dialog())
    assert not dialog().key.isVisible()


def test_wrong_fields_change_nothing(machine):
    machine.configure(OWN_SERVER)
    before = (machine.home / "config.toml").read_text()
    ui, section = machine.open_settings("models")
    form = edit(ui, section, "builtin/own")
    for field, text, error in [
        (form.model, " ", "Name the model"),
        (form.address, "localhost:80", "must be a URL"),
        (form.context, "1.5", "whole number"),
        (form.variable, "sk-abc-123", "not the key itself"),
    ]:
        good = field.text()
        fill(field, text)
        ui.click("Save", form)
        ui.see(error, form)
        fill(field, good)
    assert (machine.home / "config.toml").read_text() == before


def test_an_edit_keeps_comments_and_an_unticked_model_off_the_menu(machine):
    machine.configure(OWN_SERVER)
    ui, section = machine.open_settings("models")
    toggle(wait_for(lambda: section.routes.rows.get("builtin/own")).tick)
    ui.see("on your refusal list", section)
    fill(edit(ui, section, "builtin/own").context, "8192")
    submit(ui, "Save")
    assert machine.settings.models["own"].context == 8192
    assert "# mine" in (machine.home / "config.toml").read_text()
    assert on_menu(ui) == []


def test_a_servers_key_follows_it_to_no_other_address(keychain, machine):
    machine.configure(OWN_SERVER)
    ui, section = machine.open_settings("models")
    fill(edit(ui, section, "builtin/own").key, KEY)
    submit(ui, "Save")
    fill(edit(ui, section, "builtin/own").model, "another")
    submit(ui, "Save")
    assert keychain == {("Tiller", "model-own"): KEY}
    fill(edit(ui, section, "builtin/own").address, "http://127.0.0.1:7/v1")
    submit(ui, "Save")
    assert keychain == {}

    fill(edit(ui, section, "builtin/own").key, KEY)
    submit(ui, "Save")
    ui.choose(section.routes.rows["builtin/own"].more, "Remove")
    submit(ui, "Remove")
    wait_for(lambda: not keychain and not machine.settings.models)
