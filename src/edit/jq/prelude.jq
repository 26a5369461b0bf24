# These take the place of jaq's definitions of the same names.

# As in jq: all the paths are of the input, and one that leads nowhere is passed over. jaq deletes one after the other, so
# its `del(.[0], .[1])` removes the first item and the third.
def delpaths($paths):
  def from_start($parent):
    if .[-1] | isnumber then
      if .[-1] < 0 then .[-1] += ($parent | length) end | select(.[-1] >= 0 and .[-1] < ($parent | length))
    end;
  . as $input
  | [$paths[] | . as $path | ($input | getpath($path[:-1]) | values) as $parent | from_start($parent)]
  | reduce (unique | reverse[]) as $path ($input; getpath($path) |= empty);
def del(f): delpaths([path(f)]);

# Through `tojson`, so that JSON which goes back into its string keeps its bytes either way.
def tostring: if isstring then . else tojson end;

# `%Q` looks a zone's name up in the host's own database.
def strptime_without_zone($format):
  if $format | test("%[^A-Za-z%]*Q") then error("%Q depends on the host's time zones") else strptime($format) end;
def strptime($format): strptime_without_zone($format);
