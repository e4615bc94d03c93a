"""The forms in which a Config can be given: by itself, in the chart's values, or in the chart's ConfigMap."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from webhook.manifests import reading
from webhook.manifests.document import Document, InputError
from webhook.manifests.files import EXTENSIONS
from webhook.paths import Json, lookup, map_at
from webhook.text import suggestion

CONFIG_KEY = "config.yaml"
TESTS_FILE = "tests.yaml"
IDENTITY = {"apiVersion": "traingate.dev/v1alpha1", "kind": "Config"}
# The top level of the chart's values.schema.json.
CHART_KEYS = frozenset(
    """affinity alerts autoscaling bindAddress builtinPolicies clusterPolicies config containerPort dashboard
    drainSeconds enabled events existingConfigMap fullnameOverride global hostNetwork image imagePullSecrets inventory
    networkPolicy nodeSelector podAnnotations podDisruptionBudget podLabels policies policyConfigMaps priorityClassName
    rbac replicas reports resources service serviceMonitor tls tolerations webhook workers""".split()  # noqa: SIM905
)
# A chart that depends on ours has its values under this key.
_AS_DEPENDENCY = "traingate"


class RuleFile(NamedTuple):
    """A Config or a policy file that is not on disk."""

    name: str
    content: bytes

    def documents(self) -> list[Document]:
        return reading.read_documents(self.name, self.content)


class ConfigFile(NamedTuple):
    config: Document
    # The policies that come with it.
    policies: Sequence[Document] = ()
    has_builtin: bool = True
    # Whether the release has policies that this file does not hold, so that Config may name them.
    expects_more: bool = False
    notices: Sequence[str] = ()


def digest_of(contents: Iterable[bytes]) -> str:
    """The same for the files that a replica has mounted as for the ConfigMaps that they come from."""
    return hashlib.sha256(b"".join(sorted({hashlib.sha256(each).digest() for each in contents}))).hexdigest()[:16]


def files_in(data: Mapping[str, object], place: str) -> dict[str, RuleFile]:
    """The keys of a ConfigMap that would be loaded from a folder."""
    return {
        key: RuleFile(f"{key} in {place}", text.encode())
        for key, text in sorted(data.items())
        if type(text) is str and key.lower().endswith(EXTENSIONS) and not key.startswith(".") and key != TESTS_FILE
    }


def read_config_file(documents: list[Document], file: str) -> ConfigFile:
    """Raises InputError."""
    document = _only(documents, file)
    value = document.value
    if lookup(value, ("kind",)) == "ConfigMap":
        return _from_config_map(document)
    if _are_values(value):
        return _from_values(document)
    if type(lookup(value, (_AS_DEPENDENCY,))) is dict and "kind" not in value:
        return _from_values(_part(document, _AS_DEPENDENCY))
    return ConfigFile(document)


def _only(documents: list[Document], file: str) -> Document:
    if len(documents) != 1:
        raise InputError(f"expected one Config document, found {len(documents)}", file)
    return documents[0]


def _part(document: Document, *path: str) -> Document:
    return document._replace(value=lookup(document.value, path), root=(*document.root, *path), remarks=())


def _are_values(value: object) -> bool:
    """Both have the key `policies`, and a Config that lacks its apiVersion and kind should hear of that."""
    if type(value) is not dict or not IDENTITY.keys().isdisjoint(value) or _AS_DEPENDENCY in value:
        return False
    has_policy_files = any(type(each) is str or lookup(each, ("kind",)) for each in map_at(value, "policies").values())
    return has_policy_files or not (CHART_KEYS - {"policies"}).isdisjoint(value)


def _from_config_map(document: Document) -> ConfigFile:
    files = files_in(map_at(document.value, "data"), document.file)
    if (config := files.pop(CONFIG_KEY, None)) is None:
        raise document.error(("data",), f"this ConfigMap has no key {CONFIG_KEY}; give the one that holds the Config")
    policies = [each for file in files.values() for each in file.documents()]
    return ConfigFile(_only(config.documents(), config.name), policies)


def _from_values(document: Document) -> ConfigFile:
    values: Json = document.value
    for key in values:
        if key not in CHART_KEYS:
            raise document.error((key,), f"unknown key '{key}' in the chart's values{suggestion(key, CHART_KEYS)}")
    for key in ("config", "policies"):
        if not isinstance(values.get(key), dict | None):
            raise document.error((key,), f"{key} must be a map")
    if name := values.get("existingConfigMap"):
        raise document.error(("existingConfigMap",), f"the Config is in the ConfigMap {name}; give that instead")
    policies = []
    for key, policy in map_at(values, "policies").items():
        if type(policy) is str:
            policies += RuleFile(f"policies.{key} in {document.file}", policy.encode()).documents()
        elif policy is not None:
            policies.append(_part(document, "policies", key))
    notices = []
    if values.get("policyConfigMaps"):
        notices.append(f"{document.file}: the policies of policyConfigMaps are not in this file; give them with -p")
    return ConfigFile(
        _part(document, "config")._replace(value=IDENTITY | map_at(values, "config")),
        policies,
        has_builtin=values.get("builtinPolicies") is not False,
        expects_more=bool(notices or lookup(values, ("clusterPolicies", "enabled"))),
        notices=notices,
    )
