# Reads and edits TOML by its structure. It is awk, because a server at its first boot has no plugin to do it.
# A path is a list of keys with spaces between them, since containerd's keys contain dots.

# toml_list prints each value of stdin as PATH=VALUE, without quotes. An array has a line for each item.
toml_list() { wanted='' new='' awk "$toml_program"; }

# toml_set FILE PATH VALUE sets one value, which is TOML. All other text stays as it is, comments included.
toml_set() {
	edited=$(wanted=$2 new=$3 awk "$toml_program" "$1") || fail "$1 is not valid TOML"
	rewrite "$1" "$edited
"
}

# The program walks the text once. "at" is its position, and "from" and "to" enclose the text to replace.
toml_program='
function take(pattern) {
	if (!match(substr(text, at), "^(" pattern ")")) return 0
	taken = substr(text, at, RLENGTH)
	at += RLENGTH
	return 1
}
function need(pattern) { if (!take(pattern)) exit 1 }
function skip() { take("([ \t\r\n]|#[^\n]*)*") }
function under(path, table) { return table == "" || index(path, table " ") == 1 }
function join(table, path) { return table == "" ? path : table " " path }
function string() {
	if (!take(long_basic) && !take(long_literal) && !take(basic) && !take(literal)) return 0
	quotes = taken ~ /^("""|\047\047\047)/ ? 3 : 1
	taken = substr(taken, 1 + quotes, length(taken) - 2 * quotes)
	return 1
}
function key(  path) {
	do {
		take("[ \t]*")
		if (!string()) need("[A-Za-z0-9_-]+")
		gsub(/[ =]/, "?", taken)
		path = join(path, taken == "" ? "?" : taken)
	} while (take("[ \t]*[.]"))
	take("[ \t]*")
	return path
}
function dotted(path,  keys, count, i, result) {
	count = split(path, keys, " ")
	for (i = 1; i <= count; i++) result = result (i > 1 ? "." : "") (keys[i] ~ /[^A-Za-z0-9_-]/ ? "\"" keys[i] "\"" : keys[i])
	return result
}
function offer(table, where, before, after) {
	if (found) return
	from = to = where
	insert = before dotted(substr(wanted, table == "" ? 1 : length(table) + 2)) " = " new after
}
function pair(table,  path) {
	path = join(table, key())
	need("=[ \t]*")
	value(path)
	return path
}
function value(path,  start) {
	start = at
	if (take("[[]")) {
		for (skip(); !take("[]]"); skip()) if (!take(",")) value(path)
	} else if (take("[{]")) {
		if (under(wanted, path)) offer(path, at, " ", substr(text, at) ~ /^[ \t]*[}]/ ? " " : ",")
		for (skip(); !take("[}]"); skip()) if (!take(",")) pair(path)
	} else {
		if (!string()) need("[^],}# \t\r\n]+( [0-9][^],}# \t\r\n]*)?")
		gsub(/\n/, " ", taken)
		if (wanted == "") print path "=" taken
	}
	if (path == wanted) { found = 1; from = start; to = at; insert = new }
}
{ text = text $0 "\n" }
END {
	basic = "\"([^\"\\\\\n]|\\\\.)*\""
	literal = "\047[^\047\n]*\047"
	long_basic = "\"\"\"(\"?\"?([^\"\\\\]|\\\\.))*\"?\"?\"\"\""
	long_literal = "\047\047\047(\047?\047?[^\047])*\047?\047?\047\047\047"
	new = ENVIRON["new"]
	parent = wanted = ENVIRON["wanted"]
	sub(/ ?[^ ]*$/, "", parent)
	at = 1
	take("\357\273\277")
	top = at
	if (parent == "") offer("", top, "", "\n")
	else offer(parent, length(text) + 1, "\n[" dotted(parent) "]\n", "\n")
	for (skip(); at <= length(text); skip()) {
		if (take("[[][[]?")) {
			table = key()
			need("[]][]]?[^\n]*\n")
			top = at
			if (table == parent) offer(table, top, "", "\n")
		} else if (under(pair(table), parent) && under(parent, table)) offer(table, top, "", "\n")
	}
	if (wanted != "") printf "%s%s%s", substr(text, 1, from - 1), insert, substr(text, to)
}'
