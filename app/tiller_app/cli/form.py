"""An agent's form in the terminal, one field at a time."""

from tiller.errors import UsageError
from tiller.model.events import Field, FieldValue, Question
from tiller.turn import forms
from tiller.turn.inbox import Reply


class TerminalForm:
    def __init__(self, question: Question) -> None:
        self._text = question.text
        self._left = list(question.fields)
        self._values: dict[str, FieldValue] = {}

    def opening(self) -> str:
        return f"\n{self._text} (Ctrl-D declines.)\n{_wording(self._left[0])}"

    def enter(self, typed: str) -> Reply | str:
        """The reply once the form is filled in or declined, else what to ask next."""
        if not typed:
            return Reply()
        field = self._left[0]
        try:
            value = forms.read(field, _entered(field, typed.strip()) or field.default)
        except UsageError as error:
            return f"{error}\n{_prompt(field)}"
        if value is not None:
            self._values[field.id] = value
        del self._left[0]
        return _wording(self._left[0]) if self._left else Reply(values=self._values)


def _entered(field: Field, line: str) -> list[str]:
    if not (line and field.options):
        return [line] if line else []
    known = {option.label.casefold(): option.value for option in field.options}
    known |= {str(number): option.value for number, option in enumerate(field.options, 1)}
    words = [line] if line.casefold() in known else line.replace(",", " ").split()
    return [known.get(word.casefold(), word) for word in words]


def _wording(field: Field) -> str:
    options = [
        f"  {number}. {': '.join(filter(None, [option.label, option.description]))}"
        for number, option in enumerate(field.options, 1)
    ]
    return "\n".join(
        [": ".join(filter(None, [field.title, field.description])), *options, _prompt(field)]
    )


def _prompt(field: Field) -> str:
    what = "Numbers" if field.kind == "several" else "A number" if field.options else "Your answer"
    if field.default:
        return f"{what} (Enter for {', '.join(field.default)}): "
    return f"{what}: " if field.required else f"{what} (Enter skips): "
