"""Splits the text of an expression into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# No two alternatives of a loop start alike and none backtracks, so an unterminated string fails in linear time.
_TOKEN = re.compile(
    r"""
    (?: [\t\n\f\r\ ] | //.* )*+
    (?:
        (?P<string>
            [bB]? [rR] (?:
                "{3} (?: [^"] | "(?!"") )*+ "{3} | " [^"\n\r]*+ "
              | '{3} (?: [^'] | '(?!'') )*+ '{3} | ' [^'\n\r]*+ '
            )
          | [bB]? (?:
                "{3} (?: [^"\\] | \\[\s\S] | "(?!"") )*+ "{3} | " (?: [^"\\\n\r] | \\. )*+ "
              | '{3} (?: [^'\\] | \\[\s\S] | '(?!'') )*+ '{3} | ' (?: [^'\\\n\r] | \\. )*+ '
            )
        )
      | (?P<double> [0-9]*+ \. [0-9]++ (?: [eE] [+-]? [0-9]++ )? | [0-9]++ [eE] [+-]? [0-9]++ )
      | (?P<integer> (?: 0x [0-9a-fA-F]++ | [0-9]++ ) [uU]? )
      | (?P<word> [_a-zA-Z] [_a-zA-Z0-9]*+ )
      | (?P<symbol> && | \|\| | [<>=!]= | . )
      | (?P<end> \Z )
    )
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    # The name of its group in the pattern. A character that has no meaning in CEL is a symbol too.
    kind: str
    text: str
    offset: int


def tokens_of(source: str) -> Iterator[Token]:
    """Without white space and comments. The last is of the kind `end`."""
    for match in _TOKEN.finditer(source):
        kind = str(match.lastgroup)
        yield Token(kind, match[kind], match.start(kind))
