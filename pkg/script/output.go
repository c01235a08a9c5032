package script

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// Output has the values that a script has printed with say and say_file, by key.
type Output map[string][]string

// Parse reads KEY=VALUE lines, and passes over all others.
func Parse(text string) Output {
	output := Output{}
	for line := range strings.Lines(text) {
		if key, value, found := strings.Cut(strings.TrimSpace(line), "="); found {
			output[key] = append(output[key], value)
		}
	}
	return output
}

// Text returns the value of a key that is printed at most once.
func (o Output) Text(key string) string { return strings.Join(o[key], "") }

// Number returns a value as a number, or 0 if it is none.
func (o Output) Number(key string) int {
	number, _ := strconv.Atoi(o.Text(key))
	return number
}

// File returns the content of the files that say_file has printed under a key, one after the other.
func (o Output) File(key string) (content []byte) {
	for _, encoded := range o[key] {
		content, _ = base64.StdEncoding.AppendDecode(content, []byte(encoded)) // The reader refuses a broken file.
	}
	return content
}
