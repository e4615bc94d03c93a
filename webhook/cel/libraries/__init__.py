"""One module per library. Importing a module registers its functions; see `webhook.cel.functions`."""

from webhook.cel.libraries import (  # noqa: F401
    authorizer,
    dates,
    formats,
    formatting,
    lists,
    lookups,
    network,
    optionals,
    patches,
    quantities,
    regex,
    semver,
    sets,
    standard,
    strings,
    urls,
)
