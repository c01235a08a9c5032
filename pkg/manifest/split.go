package manifest

import (
	"encoding/json"
	"strings"
	"unicode/utf8"
)

// Lines cuts text after each line break, counting as breaks what the YAML parser counts.
func Lines(text string) []string {
	var lines []string
	for text != "" {
		end := len(text)
		if i := strings.IndexAny(text, "\n\r\u0085\u2028\u2029"); i >= 0 {
			_, size := utf8.DecodeRuneInString(text[i:])
			if strings.HasPrefix(text[i:], "\r\n") {
				size = 2
			}
			end = i + size
		}
		lines, text = append(lines, text[:end]), text[end:]
	}
	return lines
}

// split cuts before each "---", which YAML allows nowhere else at the start of a line. So a
// broken document does not hide the ones after it.
func split(file, text string) []Document {
	var documents []Document
	start, startLine, offset, begun := 0, 1, 0, false
	cut := func() {
		for _, part := range splitJSON(text[start:offset]) {
			documents = append(documents, Document{File: file, Line: startLine, Text: part})
			startLine += strings.Count(part, "\n")
		}
	}
	for i, line := range Lines(text) {
		if isMarker(line) && begun {
			cut()
			start, startLine = offset, i+1
		}
		begun = begun || !isPreamble(line)
		offset += len(line)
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
	for _, line := range Lines(d.Text) {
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
