// Package manifest reads the YAML and JSON files that users hand us.
//
// It takes what kubectl's -f takes, except URLs. Unlike cli-runtime's builder it keeps each
// document's text and line, so that errors can point at it and edits can leave the rest alone.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
	"github.com/kubectl-machines/kubectl-machines/pkg/reason"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// maxFileSize is three times a List of 10,000 Machines.
const maxFileSize = 64 << 20

// File is a file, split into documents. Their texts add up to the whole.
type File struct {
	Name      string
	Documents []Document
	// Encoding turns text back into bytes of the kind that were read.
	Encoding encoding.Encoding
}

// Read loads a file in UTF-8, or in the UTF-16 that PowerShell writes.
func Read(path string, stdin io.Reader) (*File, error) {
	name, source := "stdin", stdin
	if path != Stdin {
		opened, err := os.Open(path)
		if err != nil {
			return nil, unreadable(err)
		}
		defer func() { _ = opened.Close() }()
		if _, err := opened.ReadDir(1); err == nil || errors.Is(err, io.EOF) {
			return nil, plan.Failf(reason.Unreadable, "directory %s has no .yaml, .yml or .json file", path).
				Thenf("check the path, or add -R to look in subdirectories")
		}
		name, source = path, opened
	}
	data, err := io.ReadAll(io.LimitReader(source, maxFileSize+1))
	if err != nil {
		return nil, unreadable(err)
	}
	if len(data) > maxFileSize {
		return nil, plan.Failf(reason.TooLarge, "%s is larger than %d MiB", name, maxFileSize>>20).Thenf("split it into several files")
	}
	file := &File{Name: name, Encoding: encodingOf(data)}
	if data, err = file.Encoding.NewDecoder().Bytes(data); err != nil {
		return nil, unreadable(fmt.Errorf("%s: %w", name, err))
	}
	// Files joined with cat keep their byte order marks.
	file.Documents = Split(name, strings.ReplaceAll(string(data), "\n\ufeff", "\n"))
	return file, nil
}

// ReadText returns a file's text, with plain line endings.
func ReadText(path string) (string, error) {
	file, err := Read(path, strings.NewReader(""))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, document := range file.Documents {
		text.WriteString(document.Text)
	}
	return strings.ReplaceAll(text.String(), "\r\n", "\n"), nil
}

func unreadable(err error) error {
	return plan.Failf(reason.Unreadable, "%w", err).Thenf("check the path and its permissions")
}

// encodingOf goes by the byte order mark, as unicode.BOMOverride does. That cannot write back.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\ufeff")):
		return unicode.UTF8BOM
	default:
		return encoding.Nop
	}
}
