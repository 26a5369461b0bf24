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

# jq has these, and jaq does not.
def IN(values): . as $value | any(values; . == $value);
def leaf_paths: paths(scalars | true);
