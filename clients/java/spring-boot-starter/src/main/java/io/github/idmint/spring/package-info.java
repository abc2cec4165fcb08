/** Sets idmint up in Spring Boot, from the properties {@code idmint.*}. */
package io.github.idmint.spring;
