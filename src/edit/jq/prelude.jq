# These take the place of jaq's definitions of the same names.

# So that they assign and delete as jq does.
def setpath($path; $value): getpath($path) = $value;
def del(f): delpaths([path(f)]);

# Through `tojson`, so that JSON which goes back into its string keeps its bytes either way.
def tostring: if isstring then . else tojson end;

# `%Q` looks a zone's name up in the host's own database.
def strptime_without_zone($format):
  if $format | test("%[^A-Za-z%]*Q") then error("%Q depends on the host's time zones") else strptime($format) end;
def strptime($format): strptime_without_zone($format);

# From 2^53 on a float has lost digits, and as an integer it would pass for exact.
def unless_inexact(rounded):
  if isnumber and (. >= 9007199254740992 or . <= -9007199254740992) and (tojson | test("[.eE]"))
  then error("cannot round \(.) exactly") else rounded end;
def exact_round: unless_inexact(round);
def exact_floor: unless_inexact(floor);
def exact_ceil: unless_inexact(ceil);
def round: exact_round;
def floor: exact_floor;
def ceil: exact_ceil;

# jq has these, and jaq does not.
def IN(values): . as $value | any(values; . == $value);
def leaf_paths: paths(scalars | true);
