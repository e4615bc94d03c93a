from webhook.cel import CompileError, EvalError, Meter, compile_expression
from webhook.cel.export import to_json


def evaluate(source, document=None):
    """The value as JSON, with `document` as `object`."""
    program = compile_expression(source, {"object": None}, ["object"])
    return to_json(program.evaluate({"object": document}), Meter())


def outcome(source, document=None):
    """In the words of the recorded cases."""
    try:
        value = evaluate(source, document)
    except CompileError:
        return "rejected"
    except EvalError:
        return "error"
    return str(value).lower() if type(value) is bool else repr(value)
