package report

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"
)

// Table prints rows on stdout as kubectl would. Without headers it prints the rows alone.
func (r *Reporter) Table(headers []string, rows [][]string) error {
	w := printers.GetNewTabWriter(r.streams.Out)
	if len(headers) > 0 {
		rows = append([][]string{headers}, rows...)
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = escape(cell); cell == "" {
				cells[i] = "<none>"
			}
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // Flush reports the error.
	}
	return w.Flush()
}

// Tables prints those that have more than their headers, with an empty line between.
func (r *Reporter) Tables(tables [][][]string) error {
	for i, rows := range slices.DeleteFunc(tables, func(rows [][]string) bool { return len(rows) < 2 }) {
		if i > 0 {
			line(r.streams.Out, "")
		}
		if err := r.Table(nil, rows); err != nil {
			return err
		}
	}
	return nil
}

// Definitions prints terms on stdout, each with its meaning under it.
func (r *Reporter) Definitions(entries [][2]string) {
	const width = 80
	for i, entry := range entries {
		if i > 0 {
			line(r.streams.Out, "")
		}
		line(r.streams.Out, "%s", entry[0])
		for _, part := range wrap(entry[1], width-4) {
			line(r.streams.Out, "    %s", strings.TrimSpace(part))
		}
	}
}
