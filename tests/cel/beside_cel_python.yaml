# Expressions of standard CEL, each with what kube-apiserver gives: a bool, an int, a string, or `error` if it fails to
# load or to run. tests/cluster/test_cel_differences.py asks the API server, and test_cel_python.py the two evaluators.

# By kind: the expression, what the API server and traingate give, and what cel-python gives.
# docs/reference/cel.md shows the first example of each kind.
differences:
  Equality across types:
    - ["dyn(1) == 1.0", true, error]
    - ["dyn(1) == null", false, error]
    - ["dyn(true) == 1", false, true]
    - ["dyn('a') in [1]", false, error]
  Order of an int and a double:
    - ["2 > 1.5", true, error]
  An operand of the wrong type:
    - ["size(dyn(null))", error, 0]
    - ["dyn(1) + 1u", error, 2]
    - ["dyn(1) && true", error, 1]
    - ["'a' in dyn('abc')", error, true]
    - ["string(dyn(null))", error, None]
    - ["duration([1][0]).getSeconds()", error, 1]
  A missing field before the last in has():
    - ["has({'a': {'b': 1}}.c.b)", error, false]
  An error in a map literal:
    - ["size({'a': 1 / 0})", error, 1]
  An error in a macro, where the result is already decided:
    - ["true || [0].map(x, 1 / x) == [1]", true, error]
    - ["false && [0].exists_one(x, 1 / x > 0)", false, error]
  map() with a filter:
    - ["[1, 2].map(x, x > 1, x * 2)[0]", 4, error]
  A list index that is negative or a double:
    - ["[1, 2, 3][-1]", error, 3]
    - ["[1, 2, 3][dyn(1.0)]", 2, error]
  A repeated key:
    - ["{'a': 1, 'a': 2}['a']", 2, error]
  The type of an operator's result:
    - ["('a' + 'b').contains('b')", true, error]
    - ["type(1.0 + 1.0) == double", true, false]
    - ["(duration('2s') - duration('1s')).getSeconds()", 1, error]
    - ["string(duration('2s') - duration('1s'))", 1s, "0:00:01"]
    - ["(1.0 + 1.0) / (1.0 - 1.0) > 0.0", true, error]
  Infinity and NaN:
    - ["-1.0 / 0.0 < 0.0", true, false]
    - ["string(0.0 / 0.0)", NaN, inf]
    - ["double('NaN') < 1.0", error, false]
  Overflow:
    - ["-9223372036854775808 % -1", error, 0]
    - ["int(-9223372036854775808.0)", error, -9223372036854775808]
    - ["int(uint(-0.5))", error, 0]
    - ["(duration('2000000h') + duration('2000000h')).getHours()", error, 4000000]
    - ["timestamp('9999-01-01T00:00:00Z') - timestamp('1970-01-01T00:00:00Z') > duration('0s')", error, true]
  A bool or a double as text:
    - ["string(true)", "true", "True"]
    - ["string(1.0)", "1", "1.0"]
    - ["string(1000000.0)", "1e+06", "1000000.0"]
  Fractions of a second:
    - ["string(duration('1.5s'))", 1.5s, 1s]
    - ["string(duration('1.14s'))", 1.1400000000000001s, 1s]
    - ["string(duration('-1ns'))", -0.000000001s, 0s]
    - ["string(timestamp('2025-01-01T00:00:00.5Z'))", "2025-01-01T00:00:00.5Z", "2025-01-01T00:00:00Z"]
    - ["int(timestamp('1969-12-31T23:59:59.5Z'))", -1, 0]
    - ["duration('1ns') > duration('0s')", true, false]
  Text that Kubernetes does not convert:
    - ["duration('1d').getHours()", error, 24]
    - ["int('0x10')", error, 16]
    - ["bool('-2')", error, true]
    - ["double('-nan') == 1.0", error, false]
    - ["timestamp('2025-01-01').getFullYear()", error, 2025]
  Conversions that cel-python lacks:
    - ["timestamp(0).getFullYear()", 1970, error]
    - ["int(duration('1s'))", 1000000000, error]
    - ["bool('T')", true, error]
    - ["double('0x_1_0p0') == 16.0", true, error]
    - ["timestamp('2025-01-02T00:00:00+24:00').getDate()", 1, error]
    - ["timestamp('2025-01-02T00:00:00+23:60').getDate()", 1, error]
  Literals:
    - ["size([1,])", 1, error]
    - ["size('''a\nb''')", 3, 2]
    - ["size('\\q')", error, 2]

# All three give the same.
agreed:
  # Arithmetic
  "1 + 2 * 3 - 4 / 2": 5
  "9223372036854775807 + 1": error
  "-9223372036854775808 - 1": error
  "-9223372036854775808 / -1": error
  "-(-9223372036854775808)": error
  "4294967296 * 2147483648": error
  "-4294967296 * 2147483648": -9223372036854775808
  "0u - 1u": error
  "18446744073709551615u + 1u": error
  "-7 / 2": -3
  "-7 % 2": -1
  "7 % -2": 1
  "1 % 0": error
  "1.0 / 0.0 > 1e308": true
  "0x1F + 1": 32
  # Comparisons
  "null == null": true
  "false < true": true
  "'a' < 'B'": false
  "dyn('a') < 1": error
  "double('NaN') == double('NaN')": false
  # Logic and ternaries
  "1 / 0 > 0 || true": true
  "1 / 0 > 0 && false": false
  "1 / 0 > 0 || false": error
  "true && 1 / 0 > 0": error
  "true ? 1 : 1 / 0": 1
  "1 / 0 > 0 ? 1 : 2": error
  "dyn(1) ? 1 : 2": error
  "false ? 1 : true ? 2 : 3": 2
  # Strings and bytes
  "size('日本語 🚀')": 5
  "size(b'é')": 2
  "'\\u00e9\\x41\\101' == 'éAA'": true
  "size(r'\\n')": 2
  "b'\\xc3\\xa9' == bytes('é')": true
  "string(b'\\xff')": error
  "'abc'.matches('b') && !'abc'.matches('^b')": true
  # Lists, maps and has()
  "[[1], [2, 3]][1][0]": 2
  "[1, 2, 3][3]": error
  "[1, 2] == [2, 1]": false
  "{'a': 1, 'b': 2} == {'b': 2, 'a': 1}": true
  "{true: 'a'}[true]": a
  "{'a': 1}['b']": error
  "has({'a': null}.a)": true
  "has({'a': 1}.b)": false
  # Macros
  "[0, -1].all(x, 1 / x > 0)": false
  "[0, 1].all(x, 1 / x > 0)": error
  "[0, 1].exists(x, 1 / x > 0)": true
  "[1, 0].exists_one(x, 1 / x > 0)": error
  "[1, 2].map(x, [3].map(x, x)) == [[3], [3]]": true
  "{'a': 1}.filter(k, k == 'a') == ['a']": true
  # Conversions
  "int(-2.9)": -2
  "int(1e19)": error
  "int(9223372036854775808u)": error
  "int('1.5')": error
  "uint(-1)": error
  "bool('TRUE')": true
  "type(type(1)) == type": true
  # Timestamps and durations
  "timestamp('2025-01-01T01:00:00+01:00') == timestamp('2025-01-01T00:00:00Z')": true
  "timestamp('2025-02-30T00:00:00Z')": error
  "timestamp('9999-12-31T23:59:59Z') + duration('1s')": error
  "timestamp('2025-03-09T09:59:59Z').getHours('America/Los_Angeles')": 1
  "timestamp('2025-03-09T10:00:00Z').getHours('America/Los_Angeles')": 3
  "timestamp('2025-03-09T10:00:00Z').getHours('Nowhere/Land')": error
  "duration('1h') == duration('3600s')": true
  "duration('1.5s').getMilliseconds()": 1500
  # A double cannot hold the last nanosecond of so long a time, and rounds up.
  "duration('2000000h0.999999999s').getSeconds()": 7200000001
  "duration('2000000h59.999999999s').getMinutes()": 120000001
  "duration('-2000000h3599.999999999s').getHours()": -2000001
