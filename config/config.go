// Package config embeds the manifests that `hanse install` applies.
package config

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed crd/*.yaml policy/*.yaml rbac/tenants.yaml
var files embed.FS

// Base returns what a controller that is run by hand needs: its namespace, the CRDs, and what confines tenants.
func Base(namespace string) ([]*unstructured.Unstructured, error) {
	objects := []*unstructured.Unstructured{{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}}
	objects[0].SetName(namespace)
	names, err := fs.Glob(files, "*/*.yaml")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		file, err := files.Open(name)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
			o := &unstructured.Unstructured{}
			if err := decoder.Decode(&o.Object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if o.Object != nil {
				objects = append(objects, o)
			}
		}
	}
	return objects, nil
}
