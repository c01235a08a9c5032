package bundle

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/clusterfile"
)

var flagStart = regexp.MustCompile(`^--?[A-Za-z]`)

// Flag is one flag of a command line, in one word or in two. A word that belongs to no flag, such
// as the program, is a Flag with no name.
type Flag []string

// Flags is a command line.
type Flags []Flag

// ParseFlags groups the words of a command line. A flag with no "=" takes the plain word after it.
func ParseFlags(words []string) Flags {
	var flags Flags
	takesValue := false
	for _, word := range words {
		isFlag := flagStart.MatchString(word)
		if takesValue && !isFlag && word != "--" {
			last := len(flags) - 1
			flags[last] = append(flags[last], word)
		} else {
			flags = append(flags, Flag{word})
		}
		takesValue = isFlag && !strings.Contains(word, "=")
	}
	return flags
}

// Name is the same for -a_b and --a-b=c, as it is to Kubernetes' programs.
func (f Flag) Name() string {
	if !flagStart.MatchString(f[0]) {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(f[0], "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

// Value is empty for a bare flag, and the whole word for one that is no flag.
func (f Flag) Value() string {
	if len(f) > 1 || f.Name() == "" {
		return f[len(f)-1]
	}
	_, value, _ := strings.Cut(f[0], "=")
	return value
}

// HoldsSecret reports whether the flag looks like a secret, or is a script that passes one on.
func (f Flag) HoldsSecret() bool {
	if clusterfile.HoldsSecret(f.Name(), f.Value()) {
		return true
	}
	inner := strings.Fields(f.Value())
	return len(inner) > 1 && slices.ContainsFunc(inner, func(word string) bool {
		name, value, _ := strings.Cut(word, "=")
		return clusterfile.HoldsSecret(name, value)
	})
}

// masked returns the flag with its value hidden, if that is a secret.
func (f Flag) masked() Flag {
	if !f.HoldsSecret() {
		return f
	}
	hidden, last := slices.Clone(f), len(f)-1
	hidden[last] = strings.TrimSuffix(f[last], f.Value()) + mask
	return hidden
}

// String is safe to print.
func (f Flag) String() string { return strings.Join(f.masked(), " ") }

// Words returns the command line as a container has it.
func (f Flags) Words() []string { return slices.Concat(f...) }

// Named returns the flags that have a name.
func (f Flags) Named(name string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return flag.Name() != name })
}

// Has reports whether the command line has a flag with the same name and value.
func (f Flags) Has(flag Flag) bool {
	return slices.ContainsFunc(f.Named(flag.Name()), func(other Flag) bool { return other.Value() == flag.Value() })
}
