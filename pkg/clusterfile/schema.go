package clusterfile

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/kubectl-machines/kubectl-machines/pkg/manifest"
)

// schema is the part of JSON Schema that we need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`

	// keys has the properties in the order of the source.
	keys []string
}

func schemaOf(t reflect.Type) *schema {
	if t == reflect.TypeFor[KubeletConfig]() { // Its keys are Kubernetes' own.
		return &schema{Type: []string{"object"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		s := schemaOf(t.Elem())
		s.Type = append(s.Type, "null")
		return s
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Int:
		return &schema{Type: []string{"integer"}}
	case reflect.Map:
		s := &schema{Type: []string{"object"}}
		if t.Elem().Kind() == reflect.Struct {
			s.Patterns = map[string]*schema{".*": schemaOf(t.Elem())}
		}
		return s
	case reflect.Slice:
		s := &schema{Type: []string{"array"}, Items: schemaOf(t.Elem())}
		if t.Elem().Kind() == reflect.String { // One item needs no brackets.
			s.Type = append(s.Type, "string")
		}
		return s
	case reflect.Struct:
		return objectSchema(t)
	}
	s := &schema{Type: []string{"string"}}
	if choice, ok := reflect.TypeAssert[manifest.Choice](reflect.Zero(t)); ok {
		s.Enum = choice.Choices()
	}
	return s
}

func objectSchema(t reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Others: new(false)}
	if t == reflect.TypeFor[Packages]() {
		s.Type = append(s.Type, "string")
	}
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || key == "-" {
			continue
		}
		s.keys = append(s.keys, key)
		s.Properties[key] = schemaOf(field.Type)
		s.Properties[key].Description = field.Tag.Get("doc")
		if options == "" && field.Type.Kind() == reflect.String {
			s.Required = append(s.Required, key)
		}
	}
	return s
}

// Schema returns the JSON Schema of a cluster file.
func Schema() string {
	s := schemaOf(reflect.TypeFor[Cluster]())
	s.Dialect = "http://json-schema.org/draft-07/schema#"
	text, _ := json.MarshalIndent(s, "", "  ")
	return string(text) + "\n"
}

// Key is a key of the cluster file, with its meaning.
type Key struct {
	// Path is such as hosts[].nodeIP. NAME stands for a key of the user's choice.
	Path, Type, Meaning string
}

// Keys lists those that have a meaning of their own, in the order of the file's types.
func Keys() []Key { return schemaOf(reflect.TypeFor[Cluster]()).keysUnder("") }

func (s *schema) keysUnder(prefix string) (keys []Key) {
	for _, name := range s.keys {
		field, path := s.Properties[name], prefix+name
		if field.Description != "" {
			keys = append(keys, Key{path, field.Type[0], field.Description})
		}
		switch {
		case field.Items != nil:
			keys = append(keys, field.Items.keysUnder(path+"[].")...)
		case field.Patterns != nil:
			keys = append(keys, field.Patterns[".*"].keysUnder(path+".NAME.")...)
		case field.Description == "":
			keys = append(keys, field.keysUnder(path+".")...)
		}
	}
	return keys
}
