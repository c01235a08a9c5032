// Package script builds the shell scripts that read and change a host, and reads what they print.
package script

import (
	_ "embed" // For the common library.
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-machines/kubectl-machines/pkg/remote"
)

//go:embed common.sh
var commonLibrary string

// Vars are a script's only input. They are quoted in one place, so that users' text is never code.
type Vars map[string]string

// With returns the variables of both.
func (v Vars) With(more Vars) Vars {
	all := Vars{}
	maps.Copy(all, v)
	maps.Copy(all, more)
	return all
}

// Flag returns the shell's true or false: a word, or nothing.
func Flag(on bool) string {
	if on {
		return "yes"
	}
	return ""
}

// New returns a script that sets the variables, defines the functions of the libraries, and then runs the call.
func New(name, call string, vars Vars, libraries ...string) remote.Script {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(vars)) {
		fmt.Fprintf(&text, "%s=%s\n", key, shellescape.Quote(vars[key]))
	}
	text.WriteString(compact(commonLibrary))
	for _, library := range libraries {
		text.WriteString(compact(library))
	}
	return remote.Script{Name: name, Text: text.String() + "\n" + call + "\n"}
}

// compact leaves out comments and indentation, since user data has little room. No quoted text in a library has either.
func compact(code string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(code, "\r\n", "\n")) {
		line = strings.TrimLeft(line, "\t")
		if !strings.HasPrefix(line, "# ") {
			text.WriteString(line)
		}
	}
	return text.String()
}
