package reason

import (
	"embed"
	"regexp"
	"strings"
)

// The comments of this package are the one source of what a code means, for `explain` and for the docs.
//
//go:embed *.go
var sources embed.FS

// Code is a reason code with its meaning.
type Code struct {
	// Topic says which commands report it.
	Name, Topic, Meaning string
}

var (
	topicLine   = regexp.MustCompile(`(?m)^// (.+)\.\nconst \($`)
	meaningLine = regexp.MustCompile(`(?m)^\t// (\w+) means that (.+)$`)
)

// All returns every code, topic by topic.
func All() (codes []Code) {
	files, _ := sources.ReadDir(".") // They are part of the program.
	for _, file := range files {
		text, _ := sources.ReadFile(file.Name())
		for block := range strings.SplitSeq(string(text), "\n)") {
			topic := topicLine.FindStringSubmatch(block)
			for _, found := range meaningLine.FindAllStringSubmatch(block, -1) {
				codes = append(codes, Code{Name: found[1], Topic: topic[1], Meaning: found[2]})
			}
		}
	}
	return codes
}
