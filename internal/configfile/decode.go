package configfile

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rankwatch/rankwatch/internal/units"
)

const fileSuffix = "_file"

// decoder walks YAML beside the struct that it fills, and leaves each single value
// to yaml. A library's strict mode knows nothing of KEY_file or Validate, and its
// errors name Go types and quote text that may be a secret.
type decoder struct{ path string }

// field is where a key's value goes.
type field struct {
	value    reflect.Value
	fromFile bool // the YAML holds the path of a file that holds the value
	isPath   bool // the value is a path, which counts from the config file
}

func (d decoder) errorAt(node *yaml.Node, key string, err error) error {
	if key == "" {
		return fmt.Errorf("%s: line %d: %w", d.path, node.Line, err)
	}
	return fmt.Errorf("%s: line %d: %s: %w", d.path, node.Line, key, err)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func (d decoder) section(root *yaml.Node, section Section, into any) error {
	fields := map[string]field{
		string(Client): {value: reflect.ValueOf(&yaml.Node{}).Elem()},
		string(Server): {value: reflect.ValueOf(&yaml.Node{}).Elem()},
	}
	fields[string(section)] = field{value: reflect.ValueOf(into).Elem()}
	return d.mapping(root, "", fields)
}

func (d decoder) mapping(node *yaml.Node, key string, fields map[string]field) error {
	if node.Kind != yaml.MappingNode {
		return d.errorAt(node, key, errors.New(`expected lines of the form "key: value", with a plain space after the colon`))
	}
	lines := map[reflect.Value]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0]
		f, known := fields[name.Value]
		if !known {
			keys := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return d.errorAt(name, key, fmt.Errorf("unknown key %q; the keys here are %s", name.Value, keys))
		}
		inner := strings.TrimPrefix(key+"."+name.Value, ".")
		if line, twice := lines[f.value]; twice {
			return d.errorAt(name, inner, fmt.Errorf("already set on line %d", line))
		}
		lines[f.value] = name.Line
		if err := d.field(pair[1], inner, f); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) field(node *yaml.Node, key string, f field) error {
	if err := d.value(node, key, f.value); err != nil {
		return err
	}
	if !f.isPath || isNull(node) || f.value.String() == "" {
		return nil
	}
	text, err := f.value.String(), error(nil)
	if !filepath.IsAbs(text) {
		text, err = filepath.Abs(filepath.Join(filepath.Dir(d.path), text))
	}
	if err == nil && f.fromFile {
		text, err = ReadSecret(text)
	}
	if err != nil {
		return d.errorAt(node, key, err)
	}
	f.value.SetString(text)
	return nil
}

func (d decoder) value(node *yaml.Node, key string, into reflect.Value) (err error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) || into.Type() == reflect.TypeFor[yaml.Node]() {
		return nil
	}
	target := into.Addr().Interface()
	switch _, isText := target.(encoding.TextUnmarshaler); {
	case into.Kind() == reflect.Struct && !isText:
		err = d.mapping(node, key, fieldsOf(into))
	case into.Kind() == reflect.Slice && !isText:
		err = d.list(node, key, into)
	default:
		if err = scalar(node, target); err != nil {
			err = d.errorAt(node, key, err)
		}
	}
	if checker, ok := target.(interface{ Validate() error }); ok && err == nil {
		if err := checker.Validate(); err != nil {
			return d.errorAt(blamed(node, err), key, err)
		}
	}
	return err
}

// blamed returns the key that an error starts with, or else the whole node.
func blamed(node *yaml.Node, err error) *yaml.Node {
	word, _, _ := strings.Cut(err.Error(), " ")
	word = strings.TrimSuffix(word, ":")
	for pair := range slices.Chunk(node.Content, 2) {
		if node.Kind == yaml.MappingNode && strings.TrimSuffix(pair[0].Value, fileSuffix) == word {
			return pair[0]
		}
	}
	return node
}

func (d decoder) list(node *yaml.Node, key string, into reflect.Value) error {
	if node.Kind != yaml.SequenceNode {
		return d.errorAt(node, key, errors.New("expected a list, such as [a, b]"))
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if isNull(item) {
			return d.errorAt(item, key, errors.New("the list has an empty item"))
		}
		if err := d.value(item, key, into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func scalar(node *yaml.Node, target any) (err error) {
	// Templates quote everything, so "8" is a number where one is expected.
	unquoted := &yaml.Node{Kind: node.Kind, Value: node.Value}
	expected, fits := "one value", node.Kind == yaml.ScalarNode
	switch target := target.(type) {
	case *time.Duration:
		*target, err = units.ParseDuration(node.Value)
		return err
	case encoding.TextUnmarshaler:
		if fits {
			return node.Decode(target)
		}
	case *bool:
		expected, fits = "true or false", fits && node.Value != "" && unquoted.Decode(target) == nil
	case *int: // yaml would cut 1.5 down to 1
		expected, fits = "a whole number", unquoted.ShortTag() == "!!int" && unquoted.Decode(target) == nil
	default:
		fits = node.Decode(target) == nil
	}
	switch {
	case fits:
		return nil
	case node.Kind == yaml.ScalarNode:
		return fmt.Errorf("expected %s, not %q", expected, node.Value)
	default:
		return fmt.Errorf("expected %s", expected)
	}
}

func fieldsOf(v reflect.Value) map[string]field {
	fields := map[string]field{}
	for declared, value := range v.Fields() {
		name, option, _ := strings.Cut(declared.Tag.Get("yaml"), ",")
		switch {
		case option == "inline":
			maps.Copy(fields, fieldsOf(value))
		case name == "" || name == "-":
		case declared.Tag.Get("secret") == "true":
			fields[name] = field{value: value}
			fields[name+fileSuffix] = field{value: value, isPath: true, fromFile: true}
		default:
			fields[name] = field{value: value, isPath: strings.HasSuffix(name, fileSuffix) || declared.Tag.Get("path") == "true"}
		}
	}
	return fields
}
