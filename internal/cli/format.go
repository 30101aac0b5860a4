package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

// format is the value of -o. It is empty for text.
type format struct {
	name    string
	choices []string
}

func (f *format) addTo(command *cobra.Command, others ...string) {
	f.choices = append([]string{"json", "yaml"}, others...)
	command.Flags().VarP(f, "output", "o", "one of: "+strings.Join(f.choices, ", "))
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("use one of: %s", strings.Join(f.choices, ", "))
	}
	f.name = name
	return nil
}

// write prints a result as data if that was asked for, and else has text print it.
func write[T any](out io.Writer, f format, result T, text func()) error {
	switch f.name {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	case "yaml":
		data, err := yaml.Marshal(result)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	text()
	return nil
}

// value is a field's value as JSON, or nil if there is none to show.
type value = json.RawMessage

func newDisplayValue(secretive bool, content any) value {
	switch {
	case content == nil:
		return nil
	case secretive:
		return object.Encode(redact.Mask)
	}
	return object.Encode(content)
}

// abbreviateValue puts a value on one short line.
func abbreviateValue(v value) string {
	const longest = 200
	var content any
	if json.Unmarshal(v, &content) != nil {
		return "(none)"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// A large integer would not survive as a float.
	_, isNumber := content.(float64)
	if err := encoder.Encode(content); err != nil || isNumber {
		return string(v)
	}
	return redact.Truncate(strings.TrimSpace(text.String()), longest)
}
