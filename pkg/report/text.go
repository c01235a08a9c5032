package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/kubectl-machines/kubectl-machines/pkg/plan"
)

// shown is how many items of one sort are listed before the rest are only counted.
const shown = 20

// escape makes control characters visible. It goes further than printers.EscapeTerminal, which
// lets through a newline that could forge a result line, and the one-byte escape codes.
func escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// abridge calls list for the first few items of each sort, then rest for each sort that had more.
func abridge[T any, Sort comparable](items []T, sortOf func(T) Sort, list func(T), rest func(sample T, more int)) {
	counts := map[Sort]int{}
	var cut []T
	for _, item := range items {
		sort := sortOf(item)
		counts[sort]++
		switch {
		case counts[sort] <= shown:
			list(item)
		case counts[sort] == shown+1:
			cut = append(cut, item)
		}
	}
	for _, sample := range cut {
		rest(sample, counts[sortOf(sample)]-shown)
	}
}

func more(count int, kind string) string {
	return fmt.Sprintf("... and %d more of kind %s", count, kind)
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

func pastTense(action plan.Action) string {
	switch action {
	case plan.Bind:
		return "bound"
	case plan.Reset:
		return "reset"
	case plan.Stop:
		return "stopped"
	case plan.Wait:
		return "ready"
	case plan.Verify:
		return "verified"
	default:
		return strings.TrimSuffix(string(action), "e") + "ed"
	}
}
