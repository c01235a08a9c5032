package manifest

import (
	"cmp"
	"slices"
	"strings"
)

// longestWord bounds the work of a comparison.
const longestWord = 100

// Nearest returns the known word that is the fewest edits away from a mistyped one.
func Nearest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), longestWord)])
	return slices.MinFunc(known, func(a, b string) int {
		return cmp.Or(cmp.Compare(distance(word, strings.ToLower(a)), distance(word, strings.ToLower(b))), cmp.Compare(a, b))
	})
}

// Similar is Nearest, but returns nothing if the two words differ in more than a third of their letters.
func Similar(word string, known []string) string {
	if len(known) == 0 || len(word) > longestWord {
		return ""
	}
	nearest := Nearest(word, known)
	if 3*distance(strings.ToLower(word), strings.ToLower(nearest)) > len(word)+len(nearest) {
		return ""
	}
	return nearest
}

// distance counts insertions and deletions, so that a word stays near a longer one that holds it.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			above := common[j+1]
			if common[j+1] = max(above, common[j]); a[i] == b[j] {
				common[j+1] = diagonal + 1
			}
			diagonal = above
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
