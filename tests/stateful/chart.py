"""Which writes an outage lets through: the chart's own webhooks, with their conditions run by Google's CEL."""

import functools
import json
import os
import re
import subprocess

import pytest
import yaml

from sandbox import ROOT, binaries
from sandbox.processes import clean_environment
from tests.stateful.kinds import OPTIONAL

cel, ext_bindings, ext_optional, ext_strings = (
    pytest.importorskip(f"cel_expr_python.{name}", reason="cel-expr-python has no wheel for this Python")
    for name in ("cel", "ext.ext_bindings", "ext.ext_optional", "ext.ext_strings")
)

# Only Kubernetes has `authorizer`. The chart asks it whether an account has a right that only controllers have.
_AUTHORIZER_CHECK = re.compile(r"authorizer(\s*\.\w+\([^()]*\))+?\s*\.allowed\(\)")


def helm():
    try:
        return binaries.find("helm")
    except binaries.Missing as error:
        pytest.skip(str(error))


@functools.cache
def _webhooks_that_fail_closed():
    kinds = f"config.workloadKinds={json.dumps(OPTIONAL)}"
    command = [helm(), "template", "traingate", ROOT / "charts/traingate", "-n", "traingate", "--set-json", kinds]
    text = subprocess.check_output(command, env=clean_environment() | {"KUBECONFIG": os.devnull}, text=True)
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return [hook for document in documents for hook in document.get("webhooks", ()) if hook["failurePolicy"] == "Fail"]


@functools.cache
def _program(expression):
    variables = dict.fromkeys(("request", "object", "oldObject", "isController"), cel.Type.DYN)
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    environment = cel.NewEnv(variables=variables, extensions=extensions)
    return environment, environment.compile(_AUTHORIZER_CHECK.sub("isController", expression))


def _is_false(expression, variables):
    """The API server treats an error in a condition as a failure of the webhook."""
    environment, program = _program(expression)
    result = program.eval(environment.Activation(variables))
    return result.type() != cel.Type.ERROR and result.plain_value() is False


def passes_in_an_outage(kind, new, old, user, subresource=""):
    request = {
        "operation": "CREATE" if old is None else "UPDATE",
        "resource": {"group": kind.group, "version": kind.version, "resource": kind.plural},
        "kind": {"group": kind.group, "version": kind.version, "kind": kind.name},
        "userInfo": {"username": user},
    }
    resource = kind.plural
    if subresource:
        request |= {"subResource": subresource, "kind": {"group": "autoscaling", "version": "v1", "kind": "Scale"}}
        resource += f"/{subresource}"
    variables = {"request": request, "object": new, "oldObject": old, "isController": user.startswith("system:")}
    return all(
        any(_is_false(condition["expression"], variables) for condition in hook.get("matchConditions", ()))
        for hook in _webhooks_that_fail_closed()
        if any(kind.group in rule["apiGroups"] and resource in rule["resources"] for rule in hook["rules"])
    )
