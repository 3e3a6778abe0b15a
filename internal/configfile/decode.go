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

// decoder walks YAML beside the struct that it fills. yaml's own strict mode
// gives no line for a value that a type or a Validate method refuses, and names
// Go types in its errors.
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
	lines := map[field]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name := pair[0]
		f, known := fields[name.Value]
		if !known {
			keys := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return d.errorAt(name, key, fmt.Errorf("unknown key %q; the keys here are %s", name.Value, keys))
		}
		inner := strings.TrimPrefix(key+"."+name.Value, ".")
		target := field{value: f.value}
		if line, twice := lines[target]; twice {
			return d.errorAt(name, inner, fmt.Errorf("already set on line %d", line))
		}
		lines[target] = name.Line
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

func (d decoder) value(node *yaml.Node, key string, into reflect.Value) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) || into.Type() == reflect.TypeFor[yaml.Node]() {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	var err error
	switch {
	case readsItself(into):
		err = d.scalar(node, key, into)
	case into.Kind() == reflect.Struct:
		err = d.mapping(node, key, fieldsOf(into))
	case into.Kind() == reflect.Slice:
		err = d.list(node, key, into)
	default:
		err = d.scalar(node, key, into)
	}
	if err != nil {
		return err
	}
	if checker, ok := into.Addr().Interface().(interface{ Validate() error }); ok {
		if err := checker.Validate(); err != nil {
			return d.errorAt(blamed(node, err), key, err)
		}
	}
	return nil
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

func readsItself(v reflect.Value) bool {
	switch v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler, yaml.Unmarshaler:
		return true
	}
	return false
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

func (d decoder) scalar(node *yaml.Node, key string, into reflect.Value) error {
	if into.Type() == reflect.TypeFor[time.Duration]() {
		duration, err := units.ParseDuration(node.Value)
		if err != nil {
			return d.errorAt(node, key, err)
		}
		into.SetInt(int64(duration))
		return nil
	}
	// Templates quote everything, so "8" is a number where one is expected.
	if node.Kind == yaml.ScalarNode && node.Value != "" && into.Kind() != reflect.String {
		node = &yaml.Node{Kind: yaml.ScalarNode, Value: node.Value, Line: node.Line}
	}
	err := node.Decode(into.Addr().Interface())
	// yaml would cut 1.5 down to 1.
	if err == nil && (into.CanInt() || into.CanUint()) && !readsItself(into) && node.ShortTag() != "!!int" {
		err = errors.New("not whole")
	}
	switch {
	case err == nil:
		return nil
	case readsItself(into) && node.Kind == yaml.ScalarNode:
		return d.errorAt(node, key, err)
	case node.Kind == yaml.ScalarNode:
		return d.errorAt(node, key, fmt.Errorf("expected %s, not %q", describe(into), node.Value))
	default:
		return d.errorAt(node, key, fmt.Errorf("expected %s", describe(into)))
	}
}

func describe(v reflect.Value) string {
	switch {
	case readsItself(v):
		return "one value"
	case v.Kind() == reflect.Bool:
		return "true or false"
	case v.Kind() == reflect.Map:
		return `lines of the form "key: value"`
	case v.CanInt(), v.CanUint():
		return "a whole number"
	case v.CanFloat():
		return "a number"
	default:
		return "one value"
	}
}

// fieldsOf lists the keys that a struct takes.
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
