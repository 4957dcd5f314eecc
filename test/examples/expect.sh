# shellcheck shell=bash
# expect STATUS PATTERN COMMAND...: the command must exit with that status, and print what the pattern matches.
expect() {
  local output status=0
  output=$("${@:3}" 2>&1) || status=$?
  # shellcheck disable=SC2053  # it is a pattern
  [[ $status == "$1" && $output == $2 ]] && return
  printf '%s\nexited with %s and printed\n%s\nExpected were %s and\n%s\n' "${*:3}" "$status" "$output" "$1" "$2" >&2
  exit 1
}
