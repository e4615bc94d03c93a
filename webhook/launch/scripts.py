"""Follows a shell script from top to bottom, for the commands that it runs and the variables that they get.

Plain assignments are followed. Whatever depends on a branch, a loop, arithmetic, a substitution or another file is
unknown.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webhook.caching import Memo
from webhook.launch.commands import WRAPPERS, Command, program_name, unwrapped
from webhook.launch.values import OWN_ADDRESS, OWN_ID, UNKNOWN, Allowance, Value, is_literal
from webhook.launch.variables import Variables

if TYPE_CHECKING:
    from tree_sitter import Node

# The parser cannot be interrupted, and its time grows with the square of some constructs. No real script comes near
# these limits, and one that is past them is not read.
MAX_SCRIPT = 32 * 1024
_MAX_OCCURRENCES = {"|": 400, "<<": 40}
# What lies deeper is treated like a branch.
_MAX_DEPTH = 20

# A dry run, an update and the jobs of a sweep all bring a script again. A syntax tree is a hundred times its size.
_RECENT = Memo(16)
_MAX_KEPT = 8 * 1024

_SET_BY_THE_SHELL = {"HOSTNAME": OWN_ADDRESS, "RANDOM": OWN_ID}
# These assign the variables that their arguments name.
_ASSIGNING = frozenset({"read", "readarray", "mapfile", "getopts", "let", "printf"})
# These may assign any variable.
_INCLUDING = frozenset({"source", ".", "eval"})
_BUILTINS = _ASSIGNING | _INCLUDING | {"set", "shift", "exit"}
# What follows one of these and `&&` is a branch. After any other command it is the next step.
_TESTS = frozenset({"test", "[", "grep", "false", "which", "type", "command", "cmp", "diff"})
# A virtual environment's script sets no variable that a launcher reads.
_ACTIVATION = re.compile(r"(.*/)?(activate|conda\.sh)")
# The parser differs from the shell on these: a carriage return, a value that starts on the next line, and an escaped
# blank.
_MISREAD = ("\0", "\r", "=\\\n", "\\ ", "\\\t")
_TOKEN = re.compile(r"python(?![a-z_])|\w+|\.(?=\s)")
_REFERENCE = re.compile(r"\$\{?(\w+)")
_VARIABLE_AS_PROGRAM = re.compile(r'(?:^|[;&|]) ?"?\$')
_NAME = re.compile(r"[A-Za-z_]\w*")
_PARAMETER = re.compile(r"\$(?:(\w+|[@*])|\{(\w+|[@*])(?:(:?)-([^$`\\\"'{}]*))?\})", re.ASCII)
_ASSIGNING_EXPANSION = re.compile(r"\$\{(\w+):?=")
_ESCAPE = re.compile(r"\\(?:\n|(.))", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_PATTERN = re.compile(r"[*?{]|^~")
_BLANKS = re.compile(r"[ \t\n]+")
# It stands between the words into which an expansion falls.
_BREAK = "\0"


class Interest(NamedTuple):
    """Most of a script is about other things, and working those out would only take time."""

    programs: frozenset[str]
    variables: frozenset[str]


class Script(NamedTuple):
    commands: list[Command]
    # Whether the script always gets as far as its last command, and ends when that does.
    ends_with_last_command: bool
    # Whether `commands` has all of them, and not only those of interest.
    is_whole: bool


def is_too_large(text: str) -> bool:
    return len(text) > MAX_SCRIPT or any(text.count(part) > most for part, most in _MAX_OCCURRENCES.items())


def follow(
    script: Value, arguments: Sequence[Value], variables: Variables, interest: Interest, allowance: Allowance
) -> Script | None:
    """`arguments` start with `$0`. None if the script cannot be parsed."""
    read = functools.partial(_read, script.text, interest)
    parsed = _RECENT.get((script.text, interest), read) if len(script.text) <= _MAX_KEPT else read()
    if parsed is None:
        return None
    shell = _Shell(script, parsed, arguments, variables, interest, allowance)
    for statement in parsed.statements:
        shell.run_all(statement, depth=0)
    return Script(shell.commands, shell.ends_with_command and not shell.may_have_left, parsed.is_whole)


class _Parsed(NamedTuple):
    source: bytes
    # Those that can bear on a program of interest. Each is followed by its `&`, if it has one.
    statements: list[Sequence[Node]]
    is_whole: bool
    # The variables that those statements read.
    variables: set[str]


def _read(text: str, interest: Interest) -> _Parsed | None:
    """It goes from the last statement to the first, since an assignment matters only if a later statement does."""
    from webhook.launch.syntax import parse  # noqa: PLC0415 - a job without a script must not wait for tree-sitter.

    source = text.encode(errors="replace")
    if any(part in text for part in _MISREAD) or (root := parse(source)) is None:
        return None
    variables = {"IFS", *interest.variables}
    telling = {*variables, *interest.programs, *_BUILTINS, "exec"}
    kept: list[Sequence[Node]] = []
    is_whole, nodes = True, root.children
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if not node.is_named or node.is_extra:
            continue
        written = source[node.start_byte : node.end_byte].decode(errors="replace")
        if kept and telling.isdisjoint(_TOKEN.findall(written)) and not _VARIABLE_AS_PROGRAM.search(written):
            is_whole = False
            continue
        kept.append(
            nodes[index : index + 2] if nodes[index + 1 : index + 2] and nodes[index + 1].type == "&" else [node]
        )
        names = _REFERENCE.findall(written)
        variables.update(names)
        telling.update(names)
    return _Parsed(source, kept[::-1], is_whole, variables)


class _Shell:
    def __init__(
        self,
        script: Value,
        parsed: _Parsed,
        arguments: Sequence[Value],
        variables: Variables,
        interest: Interest,
        allowance: Allowance,
    ) -> None:
        self._script, self._source, self._interest, self._allowance = script, parsed.source, interest, allowance
        self._has_lines = "\n" in script.text.strip()
        self._arguments: Sequence[Value] | None = arguments
        self._values = dict(variables.values)
        self._exported = set(variables.values)
        self._exports_all = False
        self._may_have_others = variables.may_have_others
        self._followed = parsed.variables
        # The names that were assigned, in order, so that those of a subshell or a branch can be forgotten.
        self._assigned: list[str] = []
        # These may change at any time: in a function, or in an expansion such as `${NAME:=value}`.
        self._volatile = set(_ASSIGNING_EXPANSION.findall(script.text))
        self._is_all_volatile = False
        self._is_in_background = False
        self.commands: list[Command] = []
        self.ends_with_command = False
        # Whether a branch may have ended the script, so that all after it is a branch too.
        self.may_have_left = False

    # Statements

    def run_all(self, nodes: Sequence[Node], depth: int) -> None:
        for index, node in enumerate(nodes, 1):
            if not node.is_named:
                continue
            if index < len(nodes) and nodes[index].type == "&":
                outer, self._is_in_background = self._is_in_background, True
                self._run_apart(node, depth)
                self._is_in_background = outer
            else:
                self._run(node, depth)

    def _run(self, node: Node, depth: int) -> None:
        kind = node.type
        if kind == "comment":
            return
        self.ends_with_command = False
        if kind == "command":
            self._command(node)
        elif kind == "variable_assignment":
            self._assignment(node)
        elif kind == "declaration_command":
            self._declaration(node)
        elif depth > _MAX_DEPTH:
            self._branch(node)
        elif kind == "list":
            self._list(node, depth + 1)
        elif kind == "redirected_statement":
            self._redirected(node, depth + 1)
        elif kind == "variable_assignments" or (kind == "compound_statement" and self._text(node)[0] == "{"):
            self.run_all(node.children, depth + 1)
        elif kind == "pipeline":
            for part in node.named_children:
                self._run_apart(part, depth + 1)
        elif kind == "subshell":
            before = len(self._assigned)
            self.run_all(node.children, depth + 1)
            self._forget_since(before)
        else:
            self._branch(node)

    def _run_apart(self, node: Node, depth: int) -> None:
        before = len(self._assigned)
        self._run(node, depth)
        self._forget_since(before)

    def _list(self, node: Node, depth: int) -> None:
        """`a && b || c`, which the parser nests to the left."""
        steps = []
        while node.type == "list":
            node, *rest = node.children
            steps.append((rest[0].type, rest[-1]))
        self._run(node, depth)
        before, is_branch = len(self._assigned), False
        for operator, step in reversed(steps):
            is_branch = is_branch or operator != "&&" or self._is_test(node)
            if is_branch:
                self._branch(step)
            else:
                self._run(step, depth)
            node = step
        # A step may have failed, and the script goes on without the rest.
        self._forget_since(before)

    def _is_test(self, node: Node) -> bool:
        while node.type == "redirected_statement":
            node = node.children[0]
        if node.type == "command":
            return self.commands[-1].program in _TESTS if self.commands else True
        return node.type not in ("variable_assignment", "declaration_command")

    def _redirected(self, node: Node, depth: int) -> None:
        body, *redirects = node.children
        count = len(self.commands)
        self._run(body, depth)
        # The parser takes the words after `> file` for more files, though they are the command's.
        if len(self.commands) > count and any(
            len(each.children_by_field_name("destination")) > 1 for each in redirects
        ):
            last = self.commands[-1]
            self.commands[-1] = last._replace(words=[*last.words, last.words[0]._replace(text=UNKNOWN)])
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                self._branch(redirect)

    def _branch(self, top: Node) -> None:
        """For what may or may not run. All that it could assign is unknown from here on."""
        self.ends_with_command = False
        before, is_function = len(self._assigned), top.type == "function_definition"
        for node in _descendants(top):
            kind = node.type
            if kind == "command":
                self._possible_command(node, is_function)
            elif kind == "variable_name" and self._source[node.start_byte - 1 : node.start_byte] not in (b"$", b"{"):
                self._forget(self._text(node))
            elif kind in ("compound_statement", "c_style_for_statement") and node.children[0].type != "{":
                # In arithmetic, a name needs no dollar.
                for name in _NAME.findall(self._text(node)[:200]):
                    self._forget(name)
        if is_function:
            self._volatile.update(self._assigned[before:])

    def _possible_command(self, node: Node, is_in_function: bool) -> None:
        words = self._words([each for each in node.children if each.type != "variable_assignment"], program_only=True)
        if not words:
            return
        command = Command(program_name(words[0].text), words, Variables({}, True), is_conditional=True)
        if command.program in _BUILTINS:
            self._builtin(command)
            self._is_all_volatile |= is_in_function and command.program in _INCLUDING
        # `exit 1` reports a failure, and is no other way through the script.
        is_failure = len(words) == 2 and bool(words[1].number)
        self.may_have_left |= command.program == "exec" or (command.program == "exit" and not is_failure)
        self.commands.append(unwrapped(command))

    def _command(self, node: Node) -> None:
        children, start = node.children, 0
        while start < len(children) and children[start].type == "variable_assignment":
            if self._is_cut_short(children[start]):
                self._branch(node)
                return
            start += 1
        if not (words := self._words(children[start:], program_only=True)):
            return
        program = program_name(words[0].text)
        variables = (
            self._environment(children[:start]) if len(words) > 1 or program in self._interest.programs else _NONE
        )
        command = Command(program, words, variables, self.may_have_left, self._is_in_background)
        if program in _BUILTINS:
            self._builtin(command)
        self.commands.append(unwrapped(command))
        self.ends_with_command = not self._is_in_background
        self.may_have_left |= program == "exit"

    def _builtin(self, command: Command) -> None:
        arguments = [word.text for word in command.words[1:]]
        if command.program in _INCLUDING:
            if command.program == "eval" or not (arguments and _ACTIVATION.fullmatch(arguments[0])):
                self._values.clear()
                self._may_have_others = True
        elif command.program in _ASSIGNING:
            if command.program != "printf" or "-v" in arguments:
                for name in _NAME.findall(" ".join(arguments)):
                    self._forget(name)
        elif command.program == "shift":
            self._arguments = None
        elif command.program == "set":
            self._exports_all |= any(
                each == "allexport" or (each.startswith("-") and "a" in each) for each in arguments
            )
            if "--" in arguments or (arguments and not arguments[0].startswith(("-", "+"))):
                self._arguments = None

    # Variables

    def _environment(self, assignments: Sequence[Node]) -> Variables:
        """What a program gets, of the variables that are of interest."""
        if self._is_all_volatile:
            return _NONE
        names = self._exported.intersection(self._interest.variables)
        found = {name: self._values.get(name) if name not in self._volatile else None for name in names}
        values = {name: value or Value(UNKNOWN, name=name) for name, value in found.items()}
        for assignment in assignments:
            name = self._text(assignment.children[0])
            values[name] = self._assigned_value(name, assignment)
        return Variables(values, self._may_have_others)

    def _assignment(self, node: Node, is_exported: bool = False) -> None:
        name = self._text(node.children[0]).partition("[")[0]
        if name not in self._followed:
            return
        self._values[name] = self._assigned_value(name, node)
        self._assigned.append(name)
        if is_exported or self._exports_all:
            self._exported.add(name)

    def _assigned_value(self, name: str, assignment: Node) -> Value:
        target, operator, *rest = assignment.children
        text = "".join(self._expanded(each, is_quoted=True) for each in rest)
        if operator.type == "+=":
            text = self._variable(name) + text
        text = UNKNOWN if target.type == "subscript" or self._is_cut_short(assignment) else text.replace(_BREAK, " ")
        return Value(text, self._script.path, self._line(assignment), name)

    def _is_cut_short(self, assignment: Node) -> bool:
        """The parser takes the end of some values for a command."""
        return self._source[assignment.end_byte : assignment.end_byte + 1] not in b" \t\n;&|)<>"

    def _declaration(self, node: Node) -> None:
        keyword, *rest = node.children
        if keyword.type not in ("export", "readonly") or any(e.type not in _DECLARED for e in rest):
            # Options change what an assignment means, and a name may come from a substitution.
            self._branch(node)
            if any(each.type not in (*_DECLARED, "word") for each in rest):
                self._values.clear()
                self._may_have_others = True
            return
        for each in rest:
            if each.type == "variable_assignment":
                self._assignment(each, is_exported=keyword.type == "export")
            elif keyword.type == "export":
                self._exported.add(self._text(each))

    def _forget(self, name: str) -> None:
        if name in self._followed:
            self._values[name] = Value(UNKNOWN, name=name)
            self._exported.add(name)
            self._assigned.append(name)

    def _forget_since(self, count: int) -> None:
        for name in self._assigned[count:]:
            self._values[name] = Value(UNKNOWN, name=name)
        del self._assigned[count:]

    def _variable(self, name: str) -> str:
        """One that is not set here may be set by the image."""
        if self._is_all_volatile or name in self._volatile:
            return UNKNOWN
        if name in ("@", "*") or name.isdigit():
            if self._arguments is None or len(name) > 2:
                return UNKNOWN
            chosen = self._arguments[int(name) : int(name) + 1] if name.isdigit() else self._arguments[1:1000]
            return self._allowance.take((" " if name == "*" else _BREAK).join(each.text for each in chosen))
        value = self._values.get(name)
        return self._allowance.take(value.text) if value else _SET_BY_THE_SHELL.get(name, UNKNOWN)

    # Words

    def _words(self, nodes: Sequence[Node], program_only: bool) -> list[Value]:
        """With `program_only`, the arguments are left out unless the program is of interest."""
        words: list[Value] = []
        for first, parts in self._joined(nodes):
            text = "".join(self._expanded(part, is_quoted=False) for part in parts)
            line = self._line(first)
            # An expansion that gives nothing is no word, unless it is in quotes.
            is_kept = not text and any(mark in self._text(first) for mark in "\"'") and "@" not in self._text(first)
            words += [Value(each, self._script.path, line) for each in text.split(_BREAK) if each or is_kept]
            if program_only and words:
                program, program_only = program_name(words[0].text), False
                if program not in self._interest.programs and program not in _BUILTINS and program not in WRAPPERS:
                    return words[:1]
        return words

    def _joined(self, nodes: Sequence[Node]) -> Iterator[tuple[Node, list[Node]]]:
        """The parser sometimes splits a word that has no blank in it, as at a backslash at the end of a line."""
        parts: list[Node] = []
        for node in nodes:
            if parts and self._source[parts[-1].end_byte : node.start_byte] not in (b"", b"\\\n"):
                yield parts[0], parts
                parts = []
            if not node.type.endswith("_redirect"):
                parts.append(node)
        if parts:
            yield parts[0], parts

    def _expanded(self, node: Node, is_quoted: bool) -> str:
        kind = node.type
        if kind in ("command_name", "concatenation"):
            return "".join([self._expanded(child, is_quoted) for child in node.children])
        if kind == "word" or (kind == "number" and not node.child_count):
            text = self._text(node)
            if "$" in text or _PATTERN.search(text):
                return UNKNOWN + text[text.rfind("/") :] if text.startswith("~/") else UNKNOWN
            return _ESCAPE.sub(r"\1", text) if "\\" in text else text
        if kind == "raw_string":
            return self._text(node)[1:-1]
        if kind == "string":
            return self._string(node)
        if kind in ("simple_expansion", "expansion"):
            text = self._parameter(self._text(node))
            if is_quoted:
                return text
            return UNKNOWN if "IFS" in self._values else _BLANKS.sub(_BREAK, text)
        return UNKNOWN

    def _string(self, node: Node) -> str:
        """What lies between its expansions is taken from the source, since the parser leaves out some blanks."""
        parts, position = [], node.start_byte + 1
        for child in node.named_children:
            if child.type != "string_content":
                written = self._text(child)
                expansion = written.lstrip()
                parts += [self._unescaped(position, child.start_byte), written[: len(written) - len(expansion)]]
                parts.append(self._parameter(expansion))
                position = child.end_byte
        return "".join(parts) + self._unescaped(position, node.end_byte - 1)

    def _unescaped(self, start: int, end: int) -> str:
        return _ESCAPE_IN_QUOTES.sub(r"\1", self._source[start:end].decode(errors="replace"))

    def _parameter(self, written: str) -> str:
        """`$NAME`, `${NAME}` and `${NAME:-default}`."""
        if (parameter := _PARAMETER.fullmatch(written)) is None or (written[1].isdigit() and len(written) > 2):
            return UNKNOWN
        value = self._variable(parameter[1] or parameter[2])
        if value or parameter[4] is None:
            return value
        return parameter[4] if parameter[3] and is_literal(parameter[4]) else UNKNOWN

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _line(self, node: Node) -> int:
        return node.start_point[0] + 1 if self._has_lines else self._script.line


_NONE = Variables({}, may_have_others=True)
_DECLARED = ("variable_assignment", "variable_name")


def _descendants(top: Node) -> Iterator[Node]:
    """In the order of the source, and without recursion."""
    waiting = [top]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.named_children)
