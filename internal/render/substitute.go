package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/trueup-dev/trueup/internal/object"
)

// Variables fill in ${NAME} after the build, as Flux's postBuild does.
type Variables struct {
	Values map[string]string
	// Secret marks the names whose values come from Secrets.
	Secret map[string]bool
	// Partial is whether some could not be read, as there is no cluster. An object that uses an unknown one then stays as it is.
	Partial bool
	// Enabled tells none from no substitution.
	Enabled bool
}

func exempt(node *yaml.Node) bool {
	for _, section := range []string{"labels", "annotations"} {
		for _, key := range []string{"trueup.dev/substitute", "kustomize.toolkit.fluxcd.io/substitute"} {
			if scalar(child(child(node, "metadata"), section), key) == "disabled" {
				return true
			}
		}
	}
	return false
}

// substitute works on an object's YAML, so that a variable can give a number or a map too. hidden are
// its decrypted values. secretValues are the variables from Secrets that it used, and those of hidden that it may have changed.
func (v Variables) substitute(node *yaml.Node, hidden []string) (filled *yaml.Node, secretValues []string, err error) {
	if !v.Enabled || exempt(node) {
		return node, nil, nil
	}
	data, err := yaml.NewRNode(node).MarshalJSON()
	if err == nil && !strings.Contains(string(data), "$") {
		return node, nil, nil
	}
	if err == nil {
		data, err = sigsyaml.JSONToYAML(data)
	}
	if err != nil {
		return nil, nil, errNotJSON
	}
	last, unknown := "", false
	text, err := envsubst.Eval(string(data), func(name string) (string, bool) {
		value, set := v.Values[name]
		last, unknown = name, unknown || !set
		if v.Secret[name] {
			secretValues = append(secretValues, strings.Trim(value, "\"' \n"))
		}
		return strings.ReplaceAll(value, "\n", ""), set
	})
	if unknown && v.Partial {
		return node, nil, nil
	}
	if err != nil {
		return nil, nil, unexpandable(last, hidden)
	}
	// The parsers would quote the text.
	data, err = sigsyaml.YAMLToJSON([]byte(text))
	var document yaml.Node
	if err != nil || yaml.Unmarshal(data, &document) != nil {
		return nil, nil, errors.New("it is no longer YAML once its variables are filled in; quote the value inside the variable")
	}
	if problem := identityProblem(document.Content[0], ""); problem != "" {
		return nil, nil, fmt.Errorf("with its variables filled in, %s", problem)
	}
	for _, text := range hidden {
		if strings.Contains(text, "$") {
			secretValues = append(secretValues, text)
		}
	}
	return document.Content[0], secretValues, nil
}

// unexpandable takes the last variable that was looked up.
func unexpandable(name string, hidden []string) error {
	const escape = "write $${...} to keep it as it is, or annotate the object trueup.dev/substitute: disabled"
	switch {
	case name == "":
		return fmt.Errorf("it has a ${ that begins no variable; %s", escape)
	case slices.ContainsFunc(hidden, func(text string) bool { return strings.Contains(text, "$") && strings.Contains(text, name) }):
		return fmt.Errorf("a decrypted value has a ${...} that is no variable of the sync; %s", escape)
	}
	return fmt.Errorf("the variable %s is not set; add it to the sync's substitute, give it a default as in ${%[1]s:=value}, %s", name, escape)
}

// listSubstituted returns the values and map keys of a finished object that it did not have before substitution.
func listSubstituted(before *yaml.Node, after map[string]any) (values, keys []string) {
	// A Secret's stringData has been folded into data by now.
	existed := map[string]bool{"data": true}
	for _, text := range scalars(before) {
		existed[text] = true
	}
	isOld := func(text string) bool { return existed[text] }
	return slices.DeleteFunc(object.ListScalars(after), isOld), slices.DeleteFunc(slices.Sorted(slices.Values(listKeys(after))), func(key string) bool {
		// metadataDefaults may have added these two maps.
		return isOld(key) || key == "labels" || key == "annotations"
	})
}

// listKeys returns each map key of an unstructured object.
func listKeys(content any) (keys []string) {
	switch content := content.(type) {
	case map[string]any:
		for key, value := range content {
			keys = append(append(keys, key), listKeys(value)...)
		}
	case []any:
		for _, value := range content {
			keys = append(keys, listKeys(value)...)
		}
	}
	return keys
}
