package manifest

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

// Lines cuts text after each line break, counting as breaks what the YAML parser counts.
func Lines(text string) []string { return slices.Collect(eachLine(text)) }

func eachLine(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for i, r := range text {
			if !isBreak(r) || strings.HasPrefix(text[i:], "\r\n") {
				continue
			}
			end := i + utf8.RuneLen(r)
			if !yield(text[start:end]) {
				return
			}
			start = end
		}
		if start < len(text) {
			yield(text[start:])
		}
	}
}

func isBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

// Split cuts a file's text before each "---", which YAML allows nowhere else at the start of a
// line. So a broken document does not hide the ones after it.
func Split(file, text string) []Document {
	var documents []Document
	aliases := newAliasBudget(len(text))
	start, startLine, offset, number, begun := 0, 1, 0, 1, false
	cut := func() {
		for _, part := range splitJSON(text[start:offset]) {
			documents = append(documents, Document{File: file, Line: startLine, Text: part, aliases: aliases})
			startLine += strings.Count(part, "\n")
		}
	}
	for line := range eachLine(text) {
		if isMarker(line) && begun {
			cut()
			start, startLine = offset, number
		}
		begun = begun || !isPreamble(line)
		offset += len(line)
		number++
	}
	cut()
	return documents
}

func isMarker(line string) bool {
	rest, found := strings.CutPrefix(line, "---")
	return found && (rest == "" || strings.ContainsAny(rest[:1], " \t\r\n"))
}

// isPreamble reports whether a line may come before a document's "---".
func isPreamble(line string) bool {
	trimmed := strings.TrimSpace(line)
	return trimmed == "" || trimmed[0] == '#' || line[0] == '%'
}

// Marked reports whether the document begins with its own "---".
func (d Document) Marked() bool {
	for line := range eachLine(d.Text) {
		if !isPreamble(line) {
			return isMarker(line)
		}
	}
	return false
}

// splitJSON cuts a stream of JSON objects, as jq prints them. Other text stays whole.
func splitJSON(text string) []string {
	var parts []string
	decoder := json.NewDecoder(strings.NewReader(text))
	for start := 0; strings.HasPrefix(strings.TrimSpace(text[start:]), "{"); {
		if decoder.Decode(&struct{}{}) != nil {
			break
		}
		end := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], " \t\r\n"))
		parts, start = append(parts, text[start:end]), end
		if end == len(text) {
			return parts
		}
	}
	return []string{text}
}
