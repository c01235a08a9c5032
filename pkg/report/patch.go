package report

import (
	"io"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"
)

// Patch prints a diff of files on stdout. Only a terminal gets it escaped: git apply needs the exact bytes.
func (r *Reporter) Patch(unified string) error {
	if !printers.IsTerminal(r.streams.Out) {
		_, err := io.WriteString(r.streams.Out, unified)
		return err
	}
	for text := range strings.Lines(unified) {
		line(r.streams.Out, "%s", strings.TrimRight(strings.ReplaceAll(text, "\t", "    "), "\r\n"))
	}
	return nil
}
