"""One module per library. Importing a module registers its functions; see `webhook.cel.functions`."""

from webhook.cel.libraries import (  # noqa: F401
    authorizer,
    dates,
    extensions,
    formats,
    lists,
    network,
    optionals,
    quantities,
    regex,
    semver,
    standard,
    strings,
    urls,
)
