package render

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
)

func newObjectLimitError(dir string, limits Limits) error {
	return fmt.Errorf("%s renders more than %d objects; split it into several syncs, or raise limits.objects", dir, limits.Objects)
}

// add takes one rendered node into the output.
func (b *build) add(node *yaml.Node, file string) error {
	if len(b.Output.Objects) >= b.Limits.Objects {
		return newObjectLimitError(b.Request.Dir, b.Limits)
	}
	file = b.named(file)
	if err := b.finish(node, file); err != nil {
		return fmt.Errorf("%s: %s %s: %w", file, scalar(node, "kind"), scalar(child(node, "metadata"), "name"), err)
	}
	return nil
}

func (b *build) finish(node *yaml.Node, file string) error {
	isSecret, staysEncrypted := scalar(node, "kind") == "Secret", isDecryptionDisabled(node, b.Request.Defaults)
	if staysEncrypted {
		if err := b.checkStaysEncrypted(node, file); err != nil {
			return err
		}
	} else if hasSOPSMetadata(node) && !isKustomizationFile(file) {
		return errors.New("the file is encrypted with SOPS, but not in a form that can be read; save it as UTF-8, as sops wrote it")
	}
	var hidden []string
	if b.hasDecrypted() {
		hidden = b.filterSensitive(scalars(node), isSecret)
	}
	filled, secretValues, err := b.Request.Variables.substitute(node, hidden)
	if err != nil {
		return err
	}
	content, desired, err := b.convert(filled, file, isSecret, staysEncrypted)
	if err != nil {
		// An error about an annotation or a key quotes it.
		secrets := redact.Secrets{Delimited: true}
		secrets.Add(slices.Concat(hidden, secretValues)...)
		return errors.New(quotedText.ReplaceAllStringFunc(err.Error(), secrets.MaskValues))
	}
	if content == nil {
		return nil
	}
	if b.hasDecrypted() {
		desired.SensitiveValues = b.filterSensitive(object.ListScalars(content), isSecret)
	}
	if len(secretValues) > 0 {
		values, keys := listSubstituted(node, content)
		desired.SensitiveValues, desired.SensitiveKeys = slices.Concat(desired.SensitiveValues, values, secretValues), keys
	}
	b.Output.Objects = append(b.Output.Objects, desired)
	return nil
}

var quotedText = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// convert turns a node into the object to apply. content is nil for a hook that is skipped.
func (b *build) convert(node *yaml.Node, file string, isSecret, staysEncrypted bool) (content map[string]any, desired object.Desired, err error) {
	content, err = prepare(node, b.Request.Defaults)
	if err == nil && isSecret && !staysEncrypted {
		err = b.openData(file, content)
	}
	if err != nil {
		return nil, desired, err
	}
	if skip, err := shouldSkipHook(content); skip || err != nil {
		return nil, desired, err
	}
	desired, err = object.NewDesired(content, file)
	switch {
	case err != nil && !errors.Is(err, object.ErrAnnotation):
		err = errNotJSON
	case err == nil && !staysEncrypted && bytes.Contains(desired.JSON, []byte(cipherText)) &&
		slices.ContainsFunc(object.ListScalars(content), func(text string) bool { return strings.HasPrefix(text, cipherText) }):
		err = errStillEncrypted
	}
	return content, desired, err
}
