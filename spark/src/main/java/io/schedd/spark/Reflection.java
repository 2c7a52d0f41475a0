package io.schedd.spark;

import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import scala.collection.Iterator;
import scala.collection.mutable.ArrayBuffer;

/** Reaches what is private to Spark, or links differently under Scala 2.12 and 2.13. */
final class Reflection {
  private static final Method APPEND = method(ArrayBuffer.class, "$plus$eq", Object.class);

  private Reflection() {}

  static Method method(Class<?> owner, String name, Class<?>... parameters) {
    try {
      return owner.getMethod(name, parameters);
    } catch (NoSuchMethodException error) {
      throw unknown(owner, name);
    }
  }

  /** For a method that takes a {@code Seq}, which is another class under each Scala. */
  static Method named(Class<?> owner, String name) {
    return Arrays.stream(owner.getMethods())
        .filter(method -> method.getName().equals(name))
        .findAny()
        .orElseThrow(() -> unknown(owner, name));
  }

  static Field field(Class<?> owner, String name) {
    try {
      Field field = owner.getDeclaredField(name);
      field.setAccessible(true);
      return field;
    } catch (NoSuchFieldException error) {
      throw unknown(owner, name);
    }
  }

  static UnsupportedOperationException unknown(Class<?> owner, String member) {
    return new UnsupportedOperationException(
        "this Spark's " + owner.getSimpleName() + "." + member + " is not one that schedd knows");
  }

  /** Calls a method that returns a Scala {@code Seq}. */
  @SuppressWarnings("unchecked")
  static <T> List<T> list(Method method, Object owner, Object... arguments) {
    Iterator<T> items =
        ((scala.collection.Iterable<T>) unchecked(() -> method.invoke(owner, arguments)))
            .iterator();
    List<T> list = new ArrayList<>();
    while (items.hasNext()) {
      list.add(items.next());
    }
    return list;
  }

  static <T> void append(ArrayBuffer<T> buffer, T item) {
    unchecked(() -> APPEND.invoke(buffer, item));
  }

  static <T> T unchecked(Call<T> call) {
    try {
      return call.call();
    } catch (InvocationTargetException error) {
      throw new IllegalStateException(error.getCause());
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }

  interface Call<T> {
    T call() throws ReflectiveOperationException;
  }
}
