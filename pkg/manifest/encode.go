package manifest

import (
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// YAML encodes a value by its JSON tags, in kubectl's layout. Use it in place of sigs.k8s.io/yaml, which
// parses its JSON as YAML on the way, and so fails on U+0080 and turns U+0085 into a space.
func YAML(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var plain any
	if err := kjson.Unmarshal(encoded, &plain); err != nil { // It keeps large integers whole.
		return nil, err
	}
	return yaml.Marshal(plain)
}

// MustJSON encodes plain structs, and values that were decoded from JSON. No input makes those fail, so
// an error is a mistake in the program, and it panics rather than return nothing.
func MustJSON(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", value, err))
	}
	return encoded
}
