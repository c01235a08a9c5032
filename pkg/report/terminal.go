package report

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// style is a code of the terminal's Select Graphic Rendition.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// window returns the size of the terminal on stderr. It is zero for a pipe or a file.
func (r *Reporter) window() (width, height int) {
	if file, ok := r.streams.ErrOut.(*os.File); ok {
		width, height, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0), max(height, 0)
}

// showsBothStreams reports whether stdout and stderr lead to one terminal, pipe or file.
func (r *Reporter) showsBothStreams() bool {
	type file interface{ Stat() (os.FileInfo, error) }
	out, outIsFile := r.streams.Out.(file)
	errOut, errIsFile := r.streams.ErrOut.(file)
	if !outIsFile || !errIsFile {
		return false
	}
	outInfo, outErr := out.Stat()
	errInfo, errErr := errOut.Stat()
	return outErr == nil && errErr == nil && os.SameFile(outInfo, errInfo)
}

// styled writes a line on stderr. The output of a program that it quotes stays plain.
func (r *Reporter) styled(s style, text string) {
	first, quoted, quotes := strings.Cut(text, plan.Quoted)
	r.writeStyled(s, escape(first))
	if quotes {
		line(r.streams.ErrOut, "%s", strings.TrimPrefix(plan.Quoted, "\n")+quoted)
	}
}

func (r *Reporter) writeStyled(s style, escaped string) {
	if r.animate && s != plain {
		escaped = "\x1b[" + string(s) + "m" + escaped + "\x1b[0m"
	}
	_, _ = fmt.Fprintln(r.streams.ErrOut, escaped)
}

// fitted is styled for prose, which on a terminal is broken between words.
func (r *Reporter) fitted(s style, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	width, _ := r.window()
	if width == 0 || strings.Contains(text, plan.Quoted) {
		r.styled(s, text)
		return
	}
	for _, part := range wrap(escape(text), width) {
		r.writeStyled(s, part)
	}
}

// wrap breaks a text into lines of at most that width, and indents all but the first further. A longer word stays whole.
func wrap(text string, width int) (lines []string) {
	words := strings.TrimLeft(text, " ")
	indent := text[:len(text)-len(words)]
	current, separator := indent, ""
	for word := range strings.SplitSeq(words, " ") {
		if separator != "" && utf8.RuneCountInString(current)+1+utf8.RuneCountInString(word) > width {
			lines = append(lines, current)
			current, separator = indent+"    ", ""
		}
		current += separator + word
		separator = " "
	}
	return append(lines, current)
}
