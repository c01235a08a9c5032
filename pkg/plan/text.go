package plan

import (
	"fmt"
	"strings"
)

// Listed joins the first few items for a message, and counts the rest.
func Listed(items []string, separator string) string {
	const most = 20
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}

// Quoted starts each line of a program's output within a message.
const Quoted = "\n  | "

// LastLines returns the end of a program's output, to append to a message.
func LastLines(output string) string {
	const most, longest = 12, 400
	var lines []string
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, Quoted+fmt.Sprintf("%.*s", longest, line))
		}
	}
	return strings.Join(lines[max(0, len(lines)-most):], "")
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
