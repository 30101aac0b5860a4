package render

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/yamlerror"
)

// text is a YAML or JSON file that kustomize will read whole.
type text struct {
	name string
	// chunks are the pieces between separators, and separators what parts them.
	chunks     []chunk
	separators []string
}

type chunk struct {
	source string
	// lines is how many lines of the file come before the chunk.
	lines int
	// root is nil if the chunk has only comments.
	root *yaml.Node
}

var (
	// separator is how kustomize parts documents. It reads only the first one of
	// each piece, so each piece is checked to hold no more.
	separator = regexp.MustCompile(`\n---.*\n`)
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF---", "---")

	// kustomize would read a directive as a document of its own.
	directive = regexp.MustCompile(`(?m)^%YAML 1\.\d$`)
)

// decode returns a file's characters, with plain line ends.
func decode(content []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return lineEnds.Replace(string(decoded)), err
}

func refuseLFS(name string, content []byte) error {
	if bytes.HasPrefix(content, []byte("version https://git-lfs.github.com/spec/")) {
		return fmt.Errorf("%s is a Git LFS pointer, and Trueup does not fetch LFS objects; commit the file itself", name)
	}
	return nil
}

func parseText(name string, content []byte) (*text, error) {
	source, err := decode(content)
	if err = errors.Join(refuseLFS(name, content), err); err != nil {
		return nil, err
	}
	// The expression alone would be slower than the parser.
	if strings.Contains(source, "%YAML") {
		source = directive.ReplaceAllString(source, "#")
	}
	t := &text{name: name, separators: separator.FindAllString(source, -1)}
	lines := 0
	for i, piece := range separator.Split(source, -1) {
		if i < len(t.separators) {
			piece += "\n"
		}
		c := chunk{source: strings.TrimPrefix(piece, "\uFEFF"), lines: lines}
		if c.root, err = t.parse(c); err != nil {
			return nil, err
		}
		t.chunks = append(t.chunks, c)
		lines += strings.Count(piece, "\n") + 1
		if i < len(t.separators) {
			if rest := strings.TrimSpace(t.separators[i][len("\n---"):]); rest != "" && rest[0] != '#' {
				return nil, t.newLineError(lines, "put the document on the line after ---")
			}
		}
	}
	return t, nil
}

func (t *text) newLineError(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", t.name, line, fmt.Sprintf(format, args...))
}

func (t *text) parse(c chunk) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder, first := yaml.NewDecoder(strings.NewReader(c.source)), true; ; first = false {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			line, problem := yamlerror.Describe(err, c.source)
			return nil, t.newLineError(c.lines+line, "%s", problem)
		}
		if len(document.Content) == 0 || document.Content[0].ShortTag() == yaml.NodeTagNull {
			continue
		}
		root = document.Content[0]
		if !first {
			return nil, t.newLineError(c.lines+root.Line, yamlerror.TwoDocuments)
		}
		if at, problem := checkStructure(root, len(c.source)); problem != "" {
			return nil, t.newLineError(c.lines+at.Line, "%s", problem)
		}
	}
}

// String returns the file as kustomize should get it.
func (t *text) String() string {
	var whole strings.Builder
	for i, c := range t.chunks {
		whole.WriteString(c.source)
		if i < len(t.separators) {
			whole.WriteString(t.separators[i][1:])
		}
	}
	return whole.String()
}
