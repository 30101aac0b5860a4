package render

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// helmVariable holds the path of helm, once a worker has staged a chart.
const helmVariable = "TRUEUP_HELM"

// runHelmWrapper is what kustomize runs as helm. It lets through only a
// template of a staged chart, however the generator was configured.
func runHelmWrapper(args []string) {
	scratch, helm := os.Getenv("TMPDIR"), os.Getenv(helmVariable)
	staged := func(file string) bool { return strings.HasPrefix(filepath.Clean(file), scratch+"/") }
	allowed := helm != "" && (args[0] == "version" || args[0] == "template" && len(args) > 2 && staged(args[2]) && staged(os.Getenv("HELM_CONFIG_HOME")))
	for i, arg := range args[:len(args)-1] {
		allowed = allowed && (arg != "-f" || staged(args[i+1]))
	}
	if !allowed {
		fmt.Fprintln(os.Stderr, "Error: a chart may only be named under helmCharts; move it there")
		os.Exit(1)
	}
	if args[0] == "template" && hasExternalSchemaRef(args[2]) {
		args = append(args, "--skip-schema-validation")
	}
	fmt.Fprintln(os.Stderr, "Error: run helm:", syscall.Exec(helm, append([]string{"helm"}, args...), os.Environ())) //nolint:gosec // It was checked above.
	os.Exit(1)
}

var errExternalSchemaRef = errors.New("the schema refers to another")

// hasExternalSchemaRef reports whether checking a chart's values would have helm read a file or a URL.
func hasExternalSchemaRef(chart string) bool {
	const maxSubchartSize = 256 << 20
	var check func(name string, content []byte) error
	check = func(name string, content []byte) error {
		var schema any
		if path.Ext(name) == ".tgz" {
			return unpack(content, maxSubchartSize, check)
		} else if path.Base(name) == "values.schema.json" && (json.Unmarshal(content, &schema) != nil || containsExternalRef(schema)) {
			return errExternalSchemaRef
		}
		return nil
	}
	return filepath.WalkDir(chart, func(file string, entry fs.DirEntry, err error) error { //nolint:gosec // It is a staged one.
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(file) //nolint:gosec // The worker wrote it.
		return errors.Join(err, check(file, content))
	}) != nil
}

func containsExternalRef(schema any) bool {
	switch schema := schema.(type) {
	case []any:
		return slices.ContainsFunc(schema, containsExternalRef)
	case map[string]any:
		for key, value := range schema {
			target, isText := value.(string)
			_, place, _ := strings.Cut(target, "://")
			reference := isText && strings.HasPrefix(key, "$") && strings.HasSuffix(strings.ToLower(key), "ref") && !strings.HasPrefix(target, "#")
			if reference || isText && key == "$schema" && !strings.HasPrefix(place, "json-schema.org/") || containsExternalRef(value) {
				return true
			}
		}
	}
	return false
}

// unpack visits the files of a chart's archive, by their paths in the chart.
func unpack(archive []byte, limit int64, visit func(name string, content []byte) error) error {
	malformed := fmt.Errorf("its archive is malformed, or holds more than %d bytes; check it with helm pull, or raise limits.fileSize", limit)
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return malformed
	}
	limited := &io.LimitedReader{R: unzipped, N: limit}
	for files := tar.NewReader(limited); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) && limited.N > 0 {
			return nil
		} else if err != nil {
			return malformed
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		_, name, _ := strings.Cut(strings.TrimPrefix(header.Name, "./"), "/")
		content, err := io.ReadAll(files)
		if err != nil || !filepath.IsLocal(name) {
			return malformed
		}
		if err := visit(name, content); err != nil {
			return err
		}
	}
}
